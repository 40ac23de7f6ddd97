/* Files as users save them. */
#include "common.h"
#include "io/readers.h"
#include "shell.h"

static nn_table t;

static bool parse(const char *text)
{
    nn_table_destroy(&t);
    t.path = "data";
    return nn_table_parse(&t, (const unsigned char *)text, strlen(text), (nn_dialect){0}, &error);
}

static ad_tensor column_named(const char *name)
{
    int64_t column = nn_table_find(&t, name, &error);
    ASSERT_OK(column >= 0);
    return ad_slice(ad_from(tape, AD_F64, AD_SHAPE(t.rows, t.columns), t.values), 1, column, 1);
}

static const char *const with_headers[] = {
    "a,b\n1.5,-2\n3,4e1\n",
    "A,B\r\n1.5,-2\r\n3,4e1",
    "a,b\r1.5,-2\r3,4e1\r",
    "\357\273\277a,b\n1.5,-2\n3,4e1\n",
    "a;b\n1,5;-2\n3;40,0\n",
    "sep=;\na;b\n1.5;-2\n3;40\n",
    "a\tb\n1,5\t-2\n3\t40\n",
    "  a    b\n  1.5 \t -2  \n    3   40\n",
    "a b\n1,5 -2\n3 40\n",
    "a, b\n1.5, -2\n3, 40\n",
    "\"a\",\"b\"\n\"  1.5\",\" -2 \"\n\"3\",\"40\"\n",
    "\"a\",\"b\"\n\"1,5\",\"-2\"\n\"3\",\"40\"\n",
    "Survey of 2020\n\n# it's \"quoted\na,b\n1.5,-2\n\n# midway\n3,40\n\n",
    "Survey,\na,b\n1.5,-2\n3,40\n",
    "# made by hand\n# a b\n1.5 -2\n3 40\n",
    "% a,b\n1.5,-2\n3,40\n",
    "a,place,b\n1.5,\"12 km N of X, Chile\",-2\n3,\"two\nlines; \"\"quoted\"\"\",40\n",
    "place,a,b\nS\xE3o Tom\xE9,1.5,-2\nK\xF6ln,3,40\n",
    "a,b,\n1.5,-2,\n3,40,\n",
    "n, b, a\n31, -2, 1.5\n45, 40, 3\n",
    "date,a,b\n1 Jan 2024 10 00,1.5,-2\n2 Feb 2024 11 00,3,40\n",
    "\"a\" \"b\"\n\"1\" 1.5 -2\n\"2\" 3 40\n",
    "a b\n0.15D+01 -2\n3 4.0D+01\n",
    ",a,b\n0,1.5,-2\n1,3,40\n",
    "\tnote\ta\tb\n1\t\t1.5\t-2\n2\tx y\t3\t+40\n",
    "Floods, 1985 on\n\na,b\n1.5,-2\n3,40\n",
    "Floods,1985 on\n,\na,b\n1.5,-2\n3,40\n",
    "a,b\nkm/h,[mg]\n1.5,-2\n3,40\n",
    "Log of a day\n\na,b\n\302\260C,%\n\n1.5,-2\n3,40\n",
    ("# made by gmx\n@    title \"E\"\n@    xaxis  label \"a\"\n@TYPE xy\n@ s0 legend \"b\"\n  1.5 "
     " "
     "-2\n  3  40\n&\n"),
    "a,b\n-,-\n1.5,\342\210\2222\n3,40\n",
    "Floods, 1985\n\na,b\n1.5,-2\n3,40\n",
    "Floods, 1985 on\n\n# a,b\n1.5,-2\n3,40\n",
    "a,b\r\r\nmg/dL,beats/min\r\r\n1.5,-2\r\r\n3,40\r\r\n",
    "#####,#####\na,b\n1.5,-2\n#TODO!\n3,40\n",
    "who,a,b\n@ann,1.5,-2\n@bob,3,40\n",
};

TEST_EACH(every_dialect_gives_the_same_numbers, COUNT(with_headers))
{
    ASSERT_OK(parse(with_headers[_i]));
    ASSERT_VALUES(column_named("a"), 0, 1.5, 3);
    ASSERT_VALUES(column_named("b"), 0, -2, 40);
}

TEST(thousands_may_be_set_apart)
{
    const char *const files[] = {"a,b\n\"1,234.5\",1\n\"-12,345,678\",2\n999,3\n",
                                 "a;b\n1.234,5;1\n-12.345.678;2\n999;3\n",
                                 "a;b\n1 234,5;1\n-12\302\240345\302\240678;2\n999;3\n",
                                 "a\tb\n1'234.5\t1\n-12'345'678\t2\n999\t3\n",
                                 "a,b\n\"1,234.5\",1\n\"-1,23,45,678\",2\n999,3\n"};
    for (int i = 0; i < COUNT(files); i++) {
        ASSERT_OK(parse(files[i]));
        ASSERT_VALUES(column_named("a"), 0, 1234.5, -12345678, 999);
    }
}

TEST(a_spreadsheets_error_is_no_comment)
{
    const char *const errors[] = {"#DIV/0!", "#NAME?", "#WERT!", "#####"};
    for (int i = 0; i < COUNT(errors); i++) {
        FAILS(1, "line 3, column 1 (a): '#",
              "printf 'a,b\\n1,2\\n%s,3\\n4,5\\n' >t.csv; meanflow inspect t.csv", errors[i]);
        RUNS("meanflow inspect t.csv --columns b");
        ASSERT_CONTAINS(out, "rows: 3 for");
    }
}

TEST(totals_are_known_by_their_values)
{
    const char *rows = "1,3.6,79\n2,1.8,54\n3,3.333,74\n4,2.283,62\n5,4.533,85\n";
    const char *const ends[] = {"Sum,15.549,354\n", "All,15.55,354\n",
                                "Gesamt,,354\n",    ",15.549,354\n",
                                "15,15.549,354\n",  "\nTotal,15.5,354\nMean,3.11,70.8\n"};
    char text[200];
    for (int i = 0; i <= COUNT(ends); i++) {
        snprintf(text, sizeof text, "n,length,wait\n%s%s%s", i ? "" : ends[0], rows,
                 i ? ends[i - 1] : "");
        mute(true);
        ASSERT_OK(parse(text));
        ASSERT_VALUES(column_named("wait"), 0, 79, 54, 74, 62, 85);
    }
    write_text("t.csv", text);
    RUNS("meanflow inspect t.csv");
    ASSERT_CONTAINS(err, "left out lines 8, 9");
    RUNS("meanflow inspect t.csv --last-row 8 --columns wait");
    ASSERT_CONTAINS(out, "rows: 6 for");

    ASSERT_OK(
        parse("kind,wait\na,1\na,2\na Total,3\nb,4\nb,4\nb Total,8\nAll,11\n,\nSource: survey,\n"));
    ASSERT_VALUES(column_named("wait"), 0, 1, 2, 4, 4);
    ASSERT_OK(parse("size\n128\n256\n512\n1024\n2048\n4096\n8192\n16384\n32768\n65536\n"));
    ck_assert_int_eq(t.rows, 10);

    /* Small counts often add up by chance. */
    for (int64_t seed = 0; seed < 300; seed++) {
        char *end = text + sprintf(text, "a,b\n");
        for (int64_t i = 0; i < 12; i++)
            end += sprintf(end, "%d%c", (int)ad_random_index(ad_seed((uint64_t)seed), i, 4),
                           i % 2 ? '\n' : ',');
        ck_assert(parse(text) && t.rows == 6);
    }
}

TEST(names_and_units_say_what_a_column_is)
{
    write_text("euroc.csv",
               "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], "
               "q_RS_y [], q_RS_z [], v_RS_R_x [m s^-1]\n1,1,2,3,1,0,0,0,5\n2,2,3,5,0,1,0,0,6\n");
    RUNS("meanflow inspect euroc.csv");
    ASSERT_CONTAINS(out, "so3: q_RS_w []");
    ASSERT_CONTAINS(out, "euclidean: timestamp, v_RS_R_x");
    RUNS("meanflow inspect euroc.csv --manifold se3");
    ASSERT_CONTAINS(out, "so3: q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z [] as quaternion");
    ASSERT_CONTAINS(out, "euclidean: p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m];");
    write_text("angles.csv", "phi,psi\ndeg,deg\n1,2\n3,1\n");
    RUNS("meanflow inspect angles.csv --manifold torus");
    ASSERT_CONTAINS(out, "in degrees");
}

TEST(other_formats_are_named)
{
    const char *const cases[][2] = {
        {"PK\\3\\4\\0xl/workbook.xml", "Excel workbook (.xlsx); save it as CSV"},
        {"PK\\3\\4\\0arr_0.npy", "NumPy archive (.npz); save one of its arrays"},
        {"PAR1\\0PAR1", "Parquet file; save it as CSV"},
        {"\\200\\2}q\\0batch_label", "pickle of CIFAR; get CIFAR-10's binary version"}};
    for (int i = 0; i < COUNT(cases); i++)
        FAILS(1, cases[i][1], "printf '%s' >file; meanflow inspect file", cases[i][0]);
    FAILS(1, "Python batches; get the binary",
          "mkdir cifar; mv file cifar/data_batch_1; meanflow inspect cifar");
}

TEST(every_member_of_a_gzip_file_counts)
{
    RUNS("seq 3 | gzip >first; seq 4 5 | gzip >second; (cat first second; head -c 9 /dev/zero) "
         ">both");
    ASSERT_VALUES(numbers_in("both"), 0, 1, 2, 3, 4, 5);
    FAILS(1, "damaged", "(cat first; printf x; tail -c +2 second) >both; meanflow inspect both");
    FAILS(1, "damaged", "(cat first; head -c 1 second) >both; meanflow inspect both");
}

TEST(a_first_row_of_numbers_is_data)
{
    const char *const files[] = {"1.5,-2\n3,40\n", "x1 1.5\nx2 3\n", "Title\n1.5,-2\n3,40\n",
                                 "0,1\n1.5,-2.0\n3,40\n"};
    for (int i = 0; i < COUNT(files); i++) {
        ASSERT_OK(parse(files[i]));
        ASSERT_VALUES(column_named(i == 1 ? "2" : i == 3 ? "0" : "1"), 0, 1.5, 3);
    }
}

TEST(doubt_and_damage_are_named)
{
    const char *const cases[][2] = {
        {"a,b\n1,2\n3\n4,5\n", "line 3 has 1 cells"},
        {"1\n2,3\n4,5\n6,7.5\n", "line 1 has 1 cells"},
        {"a,b\n1,2\n\"3,4\n5,6\n", "line 3 opens a quote"},
        {"a\tb\n1,234\t2\n5,678\t3\n", "for decimals or for thousands"},
        {"depth\n1,5\n2,25\n", "two columns or mark decimals"},
        {"name,x\nann,1\n#1,2\nbob,3\n", "line 3 begins like a comment"},
        {"a,b\n", "no rows of numbers"},
        {"people;rooms\n1.200;3\n950;4\n", "for decimals or for thousands"},
        {"sample,400,410\nA,0.15,0.25\nB,0.11,0.22\n", "line 1 may be a header or a row"},
        {"name,2019,2020\nA,5,7\nB,9,8\n", "line 1 may be a header or a row"},
        {"0\n0.1\n0.2\n", "line 1 may be a header or a row"},
        {"name,x\na,1\nb,2\nTotal,4\n", "line 4 is a total"},
        {"# nothing\n", "no rows of numbers"},
        {"  \n#", "no rows of numbers"},
    };
    for (int i = 0; i < COUNT(cases); i++)
        ASSERT_REFUSED(parse(cases[i][0]), cases[i][1]);
}

TEST(pandas_headers_and_rows_of_gaps_are_recognised)
{
    const char *const files[] = {"0,1,label\n1.5,2.5,a\n3.5,2.5,b\n", ",0,1\n0,10,20\n1,11,25\n",
                                 "NA,NA\n1.5,10\n", "10, 2.5\n30, 5.1\n",
                                 "1 Jan 2024,1.5\n2 Jan 2024,2.5\n"};
    for (int i = 0; i < COUNT(files); i++) {
        ASSERT_OK(parse(files[i]));
        ck_assert_msg(t.rows == 2 && t.columns == (i < 2 ? 3 : 2), "%s", files[i]);
    }
}

TEST(options_place_the_header_and_the_rows)
{
    write_text("logger.csv", "Rate,100\nt,2019\nfirst,second try\n0.1,2.5\n0.2,2.7\n");
    FAILS(1, "--first-row LINE", "meanflow inspect logger.csv --header 2");
    RUNS("meanflow inspect logger.csv --header 2 --first-row 4");
    ASSERT_CONTAINS(out, "euclidean: t, 2019\n");
    ASSERT_CONTAINS(out, "rows: 2 for");
    RUNS(" meanflow inspect logger.csv --header none --first-row 4");
    ASSERT_CONTAINS(out, "euclidean: column_1, column_2\n");
    ASSERT_CONTAINS(out, "rows: 2 for");
}

TEST(utf16_and_gzip_are_read)
{
    RUNS("printf 'a\\tb\\r\\n1.5\\t2\\r\\n3\\t4\\r\\n' >plain; iconv -t UTF-16 plain >wide; gzip "
         "-k plain; head -c 30 plain.gz >cut.gz");
    ASSERT_VALUES(numbers_in("wide"), 0, 1.5, 2, 3, 4);
    ASSERT_VALUES(numbers_in("plain.gz"), 0, 1.5, 2, 3, 4);
    FAILS(1, "cut.gz: the gzip data is damaged or cut short", "meanflow inspect cut.gz");
}

TEST(too_many_columns_are_refused)
{
    FAILS(1, "line 1 has more than 4096 columns",
          "seq -s, 5000 >wide.csv; meanflow inspect wide.csv");
}

static void write_npy(const char *dictionary, const void *data, size_t size)
{
    char bytes[256] = "\x93NUMPY\x01";
    bytes[8] = 118;
    snprintf(bytes + 10, 119, "%-117s\n", dictionary);
    memcpy(bytes + 128, data, size);
    write_bytes("a.npy", bytes, 128 + size);
}

TEST(arrays_in_any_order_and_type)
{
    write_npy("{'descr': '<f4', 'fortran_order': True, 'shape': (2, 3), }",
              (float[]){1, 4, 2, 5, 3, 6}, 24);
    ASSERT_VALUES(numbers_in("a.npy"), 0, 1, 2, 3, 4, 5, 6);
    write_npy("{'descr': '>i2', 'fortran_order': False, 'shape': (2,), }", "\xFF\xFE\x01\x00", 4);
    ASSERT_VALUES(numbers_in("a.npy"), 0, -2, 256);
    write_npy("{'descr': '<f2', 'fortran_order': False, 'shape': (4,), }",
              (uint16_t[]){0x3C00, 0xC100, 1, 0x7BFF}, 8);
    ASSERT_VALUES(numbers_in("a.npy"), 0, 1, -2.5, 0x1p-24, 65504);

    write_npy("{'descr': '<f8', 'fortran_order': False, 'shape': (2000000000, 3), }", DOUBLES(1),
              8);
    FAILS(1, "claims the shape [2000000000, 3] of 8-byte numbers, but it holds 8 bytes",
          "meanflow inspect a.npy");
    write_npy("{'descr': '|O', 'fortran_order': False, 'shape': (1,), }", DOUBLES(1), 8);
    FAILS(1, "the array's type is '|O'", "meanflow inspect a.npy");
}

TEST(text_stays_text_in_our_own_files)
{
    const char *const texts[] = {"=SUM(A1)", "@x", "-not a number", "a, \"b\"", "#1", "-3"};
    FILE *file = fopen("out.csv", "w");
    fputs("name,x\n", file);
    for (int i = 0; i < COUNT(texts); i++) {
        nn_write_csv_text(file, texts[i]);
        fputs(",1\n", file);
    }
    fclose(file);
    ASSERT_CONTAINS(read_file("out.csv", NULL), "\n'=SUM(A1),1\n'@x,1\n'-not");
    ASSERT_OK(parse(read_file("out.csv", NULL)));
    for (int i = 0; i < COUNT(texts); i++)
        ck_assert_int_eq(strcmp(nn_table_cell(&t, i, 0).text, texts[i]), 0);
}
