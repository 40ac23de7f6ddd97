/* What columns are taken to mean, and that rows come back as they came in. */
#include "data/source.h"
#include "shell.h"

static meanflow_run run;
static source rows;
static meanflow_domain domain;

static bool understand(const char *text, meanflow_column_options options)
{
    source_destroy(&rows);
    rows = (source){0};
    meanflow_run_destroy(&run);
    write_text("data.csv", text);
    mute(true);
    return source_infer(&rows, &run, &domain, &(source_options){"data.csv", .columns = options},
                        &error);
}

static ad_tensor first_point(void)
{
    return manifold_features(&domain.space,
                             meanflow_fetch(&domain, &rows.all, NULL, 1, tape, AD_F64).points);
}

static void expect_rows_back(void)
{
    ad_tensor original = numbers_in("data.csv");
    for (int64_t i = 0; i < rows.all.rows; i++) {
        double row[16];
        meanflow_decode(&run.schema, rows.all.points + i * domain.space.point_size, row);
        ad_tensor expected = ad_slice(original, 0, i, 1),
                  decoded = ad_from(tape, AD_F64, AD_SHAPE(run.schema.column_count), row);
        ck_assert_double_le(
            largest(ad_div(ad_sub(decoded, expected), ad_shift(ad_abs(expected), 1))), 1e-5);
    }
}

#define H "0.70710678"

/* A quarter turn about z, written in each way. */
static const struct {
    const char *text;
    meanflow_column_options options;
} quarter_turns[] = {
    {"qw,qx,qy,qz\n" H ",0,0," H "\n", {"so3"}},
    {"QX,QY,QZ,QW\n0,0," H "," H "\n", {"so3"}},
    {"x,y,z,w\n0,0," H "," H "\n", {"so3"}},
    {"0,0," H "," H "\n", {"so3", .quaternion = "xyzw"}},
    {"0,-1,0,1,0,0,0,0,1\n", {"so3"}},
    {"rz,ry,rx\n1.5707963,0,0\n", {"so3"}},
    {"rx,ry,rz,east,north,up\n0,0,1.5707963,1,2,3\n0,0,0,4,1,2\n", {"se3"}},
    {"0,0,90\n", {"so3", .angles = "degrees"}},
    {"tx ty tz qx qy qz qw\n1 2 3 0 0 " H " " H "\n4 1 2 0 0 0 1\n", {"se3"}},
    {"1,2,3,0,0,1.5707963\n4,1,2,0,0,0\n", {"se3"}},
    {"0,-1,0,1,1,0,0,2,0,0,1,3,0,0,0,1\n1,0,0,4,0,1,0,1,0,0,1,2,0,0,0,1\n", {"se3"}},
};

TEST_EACH(rotations_and_poses_in_every_form, COUNT(quarter_turns))
{
    ASSERT_OK(understand(quarter_turns[_i].text, quarter_turns[_i].options));
    ASSERT_VALUES(ad_slice(first_point(), 1, 0, 9), 1e-6, 0, -1, 0, 1, 0, 0, 0, 0, 1);
    expect_rows_back();
}

TEST(points_on_the_sphere_in_every_form)
{
    const char *const files[] = {"Lat,Long\n30,90\n-5,-170\n", "longitude,latitude\n90,30\n350,0\n",
                                 "30,90\n-5,10\n", "lat_rad,lon_rad\n0.5235988,1.5707963\n",
                                 "x,y,z\n0,0.8660254,0.5\n"};
    for (int i = 0; i < COUNT(files); i++) {
        ASSERT_OK(understand(files[i], (meanflow_column_options){i < 2 ? NULL : "sphere"}));
        ASSERT_VALUES(first_point(), 1e-6, 0, sqrt(0.75), 0.5);
        expect_rows_back();
    }
}

TEST(angles_keep_their_units_and_range)
{
    const char *const files[] = {"phi,psi\n90,-170\n-30,5\n", "90,350\n200,5\n",
                                 "1.5707963,-3.1\n0.1,3.1\n", "1.5707963,6.2\n4,0.1\n"};
    for (int i = 0; i < COUNT(files); i++) {
        ASSERT_OK(understand(files[i], (meanflow_column_options){"torus"}));
        ASSERT_VALUES(ad_slice(first_point(), 1, 2, 1), 1e-6, 1);
        expect_rows_back();
    }
}

TEST(plain_columns_keep_their_offsets_scales_and_constants)
{
    ASSERT_OK(understand(
        "time,lat,mass,k,lon\n1700000000.25,10,1e-9,7,20\n1700000000.75,11,1e3,7,21\n",
        (meanflow_column_options){"sphere+euclidean", .positive = "mass", .plain = true}));
    ASSERT_VALUES(ad_slice(first_point(), 1, 3, 2), 1e-6, -1, -1);
    ck_assert_int_eq(domain.space.point_size, 5);
    expect_rows_back();
    ck_assert_double_eq_tol(meanflow_log_jacobian(&run.schema, rows.all.points),
                            -log(0.25) - log(6 * log(10)) - log(1e-9), 1e-4);
}

static const struct {
    const char *text;
    meanflow_column_options options;
    const char *message;
} refusals[] = {
    {"lat,lon\n10,20\n120,30\n",
     {NULL},
     "data.csv: line 3, column 1 (lat): the latitude 120 lies beyond a pole"},
    {"lat,lon,lat_deg\n10,20,1\n12,30,2\n", {NULL}, "which are not flat"},
    {"lat,lon\n0.5,1\n0.2,3\n", {NULL}, "leave their unit in doubt"},
    {"a,b\n10,20\n30,40\n", {"sphere"}, "which column is the latitude"},
    {"x,y,z\n1,0,0\n1,1,0\n", {"sphere"}, "line 3, column 1 (x): the vector has length 1.41421"},
    {"1,2\n0.5,1\n", {"torus"}, "leave their unit in doubt"},
    {"1,0,0,0\n", {"so3"}, "--quaternion wxyz or"},
    {"qx,qy,qz,qw\n0,0,0,1\n", {"so3", .quaternion = "wxyz"}, "contradicts"},
    {"1,0,0,0,1,0,0,0,-1\n", {"so3"}, "line 1, column 1: the matrix is no rotation"},
    {"roll,pitch,yaw\n1,0,0\n", {"so3"}, "Euler angles"},
    {"a,b\n1,2\n3,4\n5,six\n", {NULL}, "line 4, column 2 (b): 'six' is not a finite number"},
    {"a,b\n1,2\n3,inf\n5,6\n", {NULL}, "line 3, column 2 (b): 'inf' is not a finite number"},
    {"a,b\n1,x\n3,y\n", {.columns = "b", .plain = true}, "line 2, column 2 (b): 'x' is not"},
    {"a,b\n1,2\n3,0\n4,5\n", {.positive = "b"}, "line 3, column 2 (b): 0 is not positive"},
    {"a,b\n1,2\n3,4\n", {.columns = "c"}, "no column 'c'; its columns are 1 to 2: a, b"},
    {"a,a\n1,2\n3,4\n", {.columns = "a"}, "more than one column 'a'"},
    {"a,b\n1,2\n3,4\n", {.columns = "a,b", .given = "b"}, "b is used twice"},
    {"a,b\n1,2\n1,2\n", {NULL}, "every modelled column is constant"},
    {"a,b\n1,NA\n,2\n3,\n", {.plain = true}, "every row has a missing value"},
    {"a,b\n1,2\n3,4\n", {.columns = "b..a"}, "runs backwards"},
    {"a,b\n1,2\n3,4\n", {.columns = "a,b", .ignore = "b"}, "b is both used and ignored"},
    {"a,b\n1,2\n3,4\n", {.kinds = "a=colour"}, "not 'colour'"},
    {"a,b\n1,2\n3,4\n", {.kinds = "a"}, "COLUMN=VALUE"},
    {"a,b\n1,2\n3,4\n", {.kinds = "a=date"}, "not all dates"},
    {"a,b\n1,2\n3,4\n", {.bounds = "a=5:1"}, "LOW:HIGH"},
    {"a,b\n1,2\n3,4\n", {.bounds = "a=5:"}, "most values of a lie outside"},
    {"a,b\n1,2\n3,4\n", {.bounds = "a=0:", .plain = true}, "need --prior cells"},
    {"lat,lon\n10,20\n30,40\n", {.bounds = "lat=0:"}, "lat is neither"},
    {"a\tb\n1.5\t1,200\n2.5\t1,300\n3.5\t900\n", {NULL}, "'1,200' is not a finite number"},
    {"wind,phase\n100,0.1\n350,6.1\n", {"torus"}, "the values of phase leave their unit in doubt"},
    {"a\n10\n999.9\n",
     {"torus", .angles = "degrees"},
     "line 3, column 1 (a): the angle 999.9 is more than two turns"},
    {"phi,theta,psi\n1,0,0\n", {"so3"}, "Euler angles"},
    {"a,b\n1,2\n", {"klein"}, "no manifold 'klein'"},
};

TEST_EACH(doubt_and_bad_values_are_refused, COUNT(refusals))
{
    ASSERT_REFUSED(understand(refusals[_i].text, refusals[_i].options), refusals[_i].message);
}
