/* What every test program shares. A program is one file that defines tests with TEST. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <check.h>
#include <dualtape/ad.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

void add_test(const TTest *test, int repeats);

/* The body runs with _i from 0 to repeats - 1, each time in a process and a folder of its own. */
#define TEST_EACH(name, repeats)                                     \
    static void name(int _i);                                        \
    __attribute__((constructor)) static void add_##name(void)        \
    {                                                                \
        static const TTest test = {#name, name, __FILE__, __LINE__}; \
        add_test(&test, repeats);                                    \
    }                                                                \
    static void name(int _i __attribute__((unused)))
#define TEST(name) TEST_EACH(name, 1)

/* A fresh CPU tape and a fresh error for each test. */
extern ad_tape *tape;
extern ad_error error;

#define DOUBLES(...) \
    (const double[]) \
    {                \
        __VA_ARGS__  \
    }
#define DOUBLE_COUNT(...) ((int64_t)(sizeof(DOUBLES(__VA_ARGS__)) / sizeof(double)))
/* Float64 constants on `tape`. */
#define VECTOR(...) ad_from(tape, AD_F64, AD_SHAPE(DOUBLE_COUNT(__VA_ARGS__)), DOUBLES(__VA_ARGS__))
#define MATRIX(rows, ...) ad_reshape(VECTOR(__VA_ARGS__), AD_SHAPE(rows, -1))
#define ROW(...) MATRIX(1, __VA_ARGS__)
#define NUMBER(value) ad_full(tape, AD_F64, AD_SCALAR, value)

/* The largest difference between elements, in order, of tensors on any tapes; NaN if either has
 * one. Fails the test on a tape's error or if the counts differ. */
double difference(ad_tensor a, ad_tensor b);
double largest(ad_tensor x);

#define ASSERT_CLOSE(a, b, tolerance)                                                            \
    do {                                                                                         \
        double gap_ = difference(a, b), allowed_ = (tolerance);                                  \
        ck_assert_msg(gap_ <= allowed_, "they differ by %g, and %g is allowed", gap_, allowed_); \
    } while (0)
#define ASSERT_VALUES(x, tolerance, ...) ASSERT_CLOSE(x, VECTOR(__VA_ARGS__), tolerance)
/* For a call that reports to `error`. */
#define ASSERT_OK(call)                                \
    do {                                               \
        bool succeeded = (call);                       \
        ck_assert_msg(succeeded, "%s", error.message); \
    } while (0)
void assert_contains(const char *text, const char *part, const char *file, int line);
#define ASSERT_CONTAINS(text, part) assert_contains(text, part, __FILE__, __LINE__)
#define ASSERT_REFUSED(call, part) ASSERT_CONTAINS((call) ? NULL : error.message, part)
/* Also clears the error. */
#define ASSERT_TAPE_ERROR(part) (ASSERT_CONTAINS(ad_tape_error(tape), part), ad_tape_reset(tape))

void write_bytes(const char *path, const void *bytes, size_t count);
void write_text(const char *path, const char *text);
/* The file and a final 0, valid until the test ends. `count` may be NULL. */
char *read_file(const char *path, size_t *count);

/* The device that TEST_DEVICE names. Without one, the CPU's kernels on memory that faults if
 * anything else touches it, for one thread, and with even the smallest element-wise ops fused. */
const ad_device *other_device(void);
/* The CPU, refusing every allocation after the first `allowed`. */
const ad_device *rationed_device(int allowed);

#endif
