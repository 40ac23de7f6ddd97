/* Archives and tokenisers that others wrote. The files here are made byte by byte. */
#include "support.h"

#include <dualtape/nn/io.h>
#include <sys/stat.h>

#define S AD_SHAPE

/* The header is JSON with ' for ". */
static void write_archive(const char *path, const char *header, const void *data, size_t bytes)
{
    FILE *file = fopen(path, "wb");
    const uint64_t length = strlen(header);
    fwrite(&length, sizeof length, 1, file);
    for (; *header; header++)
        fputc(*header == '\'' ? '"' : *header, file);
    fwrite(data, 1, bytes, file);
    fclose(file);
}

TEST(any_tensor_is_listed_and_read)
{
    const unsigned char data[] = {0xFE, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0,    0,
                                  0,    0,    1,    0,    0,    0,    0x7E, 0x81, 0x3C, 1};
    write_archive("a.safetensors",
                  "{'small':{'dtype':'I64','shape':[],'data_offsets':[0,8]},"
                  "'large':{'dtype':'I64','shape':[1],'data_offsets':[8,16]},"
                  "'e4m3':{'dtype':'F8_E4M3','shape':[2,1],'data_offsets':[16,18]},"
                  "'e5m2':{'dtype':'F8_E5M2','shape':[1],'data_offsets':[18,19]},"
                  "'flag':{'dtype':'BOOL','shape':[1],'data_offsets':[19,20]},"
                  "'lost':{'dtype':'F32','shape':[1],'data_offsets':[20,24]}}",
                  data, sizeof data);
    nn_archive *archive = nn_archive_open(".", &error);
    ck_assert_int_eq(nn_archive_count(archive), 6);
    ck_assert_str_eq(nn_archive_entry(archive, 0)->name, "e4m3");
    ck_assert(ad_shape_equal(nn_archive_find(archive, "e4m3")->shape, S(2, 1)));
    ck_assert(!nn_archive_entry(archive, 6) && !nn_archive_find(archive, "e"));
    ASSERT_VALUES(nn_archive_tensor(archive, tape, "small"), 0, -2);
    ASSERT_VALUES(nn_archive_tensor(archive, tape, "e4m3"), 0, 448, -0x1p-9);
    ASSERT_VALUES(nn_archive_tensor(archive, tape, "e5m2"), 0, 1);
    ck_assert_int_eq(ad_dtype_of(nn_archive_tensor(archive, tape, "flag")), AD_I32);
    nn_archive_tensor(archive, tape, "large");
    ASSERT_TAPE_ERROR("holds 4294967296, which does not fit in int32");
    nn_archive_tensor(archive, tape, "lost");
    ASSERT_TAPE_ERROR("the bytes of lost are not all there");
    nn_archive_close(archive);
}

/* A fused map to 2 x 2 outputs, a convolution and a norm, in two shards. Each counts from 0. */
static void write_shards(void)
{
    float numbers[20];
    for (int i = 0; i < COUNT(numbers); i++)
        numbers[i] = (float)i;
    mkdir("model", 0700);
    write_archive(
        "model/1.safetensors",
        "{'net.layers.7.in_proj':{'dtype':'F32','shape':[4,3,1,1],'data_offsets':[0,48]}}", numbers,
        48);
    write_archive("model/2.safetensors",
                  "{'net.conv.weight':{'dtype':'F32','shape':[2,3,1,2],'data_offsets':[0,48]},"
                  "'net.norm.weight':{'dtype':'F32','shape':[2],'data_offsets':[48,56]},"
                  "'net.norm.count':{'dtype':'I32','shape':[],'data_offsets':[56,60]}}",
                  numbers, 60);
    write_text("model/m.safetensors.index.json",
               "{\"weight_map\": {\"net.layers.7.in_proj\": \"1.safetensors\", "
               "\"net.conv.weight\": \"2.safetensors\"}}");
}

TEST(pytorchs_layouts_become_ours)
{
    write_shards();
    nn_parameters p = {0};
    const nn_linear key = nn_linear_declare_without_bias(&p, nn_named("block7.key"), 3, 2, 1);
    const nn_convolution conv = nn_convolution_declare_with(
        &p, nn_named("conv"), 3, 2, 1, (nn_convolution_options){.size = S(1, 2)});
    const nn_norm norm = nn_rms_norm_declare(&p, nn_named("norm"), 2);
    nn_weights w = {.tape = tape};
    nn_archive *archive = nn_archive_open("model", &error);
    ASSERT_OK(archive && ad_block_create(&w.block, ad_cpu(), AD_F64, p.size, &error));

    nn_rename rename = {"block*.key.weight", "layers.*.in_proj", .part = 1, .parts = 3};
    nn_import import = {.renames = &rename, .rename_count = 1, .prefix = "net."};
    ASSERT_REFUSED(
        nn_archive_import(archive, &p, w.block, &import, &error),
        "net.layers.7.in_proj is [4, 3, 1, 1], and the parameter block7.key.weight needs [6, 3]");
    rename.parts = 2;
    ASSERT_REFUSED(nn_archive_import(archive, &p, w.block, &import, &error), "no tensor conv.bias");
    import.not_stored = "*.bias";
    ASSERT_REFUSED(nn_archive_import(archive, &p, w.block, &import, &error),
                   "in_proj, or its part 0");
    import.unused = "*.in_proj";
    ASSERT_REFUSED(nn_archive_import(archive, &p, w.block, &import, &error),
                   "no parameter takes net.norm.count");
    ck_assert_double_eq(ad_block_dot(tape, w.block, w.block), 0);
    import.unused = "*.in_proj|*.count";
    ASSERT_OK(nn_archive_import(archive, &p, w.block, &import, &error));
    ASSERT_VALUES(nn_get(w, key.weight), 0, 6, 9, 7, 10, 8, 11);
    ASSERT_VALUES(nn_get(w, conv.weight), 0, 0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11);
    ASSERT_VALUES(nn_get(w, norm.gain), 0, 12, 13);
    nn_archive_close(archive);
    ad_block_destroy(&w.block);
    nn_parameters_destroy(&p);
}

TEST(what_is_not_one_whole_model_is_named)
{
    write_shards();
    const char *index = "model/m.safetensors.index.json";
    write_text(index, "{\"weight_map\": {\"x\": \"../1.safetensors\"}}");
    ASSERT_REFUSED(nn_archive_open(index, &error), "must be a file in the same folder");
    write_text(index, "{\"weight_map\": {\"x\": \"1.safetensors\"}}");
    ASSERT_REFUSED(nn_archive_open(index, &error), "1.safetensors: it lacks x");
    write_text(index, "{\"weight_map\": {\"x\": \"3.safetensors\"}}");
    ASSERT_REFUSED(nn_archive_open(index, &error), "3.safetensors: No such file");
    remove(index);
    ASSERT_REFUSED(nn_archive_open("model", &error), "shards without their .index.json");
    ASSERT_REFUSED(nn_archive_open(".", &error), "holds no .safetensors file");
    write_text("model.bin", "PK\3\4 and so on");
    ASSERT_REFUSED(nn_archive_open("model.bin", &error), "as torch.save writes");
}

/* Each byte's token is its value, and four more follow. */
static void write_vocabulary(void)
{
    FILE *file = fopen("vocab.json", "w");
    fputs("{\"bc\": 256, \"ab\": 257, \"\\u0120a\": 258, \"<|endoftext|>\": 259", file);
    for (int byte = 0, spare = 256; byte < 256; byte++)
        fprintf(file, ", \"\\u%04x\": %d",
                byte <= 32 || (byte >= 127 && byte <= 160) || byte == 173 ? spare++ : byte, byte);
    fputs("}", file);
    fclose(file);
}

TEST_EACH(text_becomes_tokens_and_comes_back, 2)
{
    write_vocabulary();
    write_text("merges.txt", _i ? "#version: 0.2\r\nb c\r\na b\r\n\xC4\xA0 a\r\n"
                                : "#version: 0.2\rb c \r \ra b\r\xC4\xA0 a");
    nn_tokeniser *tokeniser = nn_tokeniser_open(".", &error);
    ASSERT_OK(tokeniser);
    const char *text = "abc  abc.<|endoftext|>ab\n\xC3\xA9";
    ad_tensor tokens = nn_tokenise(tokeniser, tape, text);
    ASSERT_VALUES(tokens, 0, 'a', 256, ' ', 258, 256, '.', 259, 257, '\n', 0xC3, 0xA9);
    FILE *file = fopen("back.txt", "w");
    nn_write_tokens(tokeniser, file, tokens);
    fclose(file);
    ck_assert_str_eq(read_file("back.txt", NULL), text);
    nn_tokenise(tokeniser, tape, "caf\xE9!");
    ASSERT_TAPE_ERROR("UTF-8");
    nn_tokeniser_close(tokeniser);

    write_text("merges.txt", "c a\n");
    ASSERT_REFUSED(nn_tokeniser_open(".", &error), "merges.txt: line 1 is no pair of tokens");
}
