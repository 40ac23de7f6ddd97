#include "support.h"

#include <dualtape/nn.h>

typedef struct {
    int64_t count, shape;
    double rate;
    bool quiet;
} values;

static const nn_setting table[] = {
    {.name = "count",
     .type = NN_INTEGER,
     .offset = offsetof(values, count),
     .initial = "3",
     .low = 1,
     .high = 9,
     .letter = 'n'},
    {.name = "shape",
     .type = NN_CHOICE,
     .offset = offsetof(values, shape),
     .initial = "flat",
     .choices = "round|flat",
     .once = true},
    {.name = "rate", .type = NN_REAL, .offset = offsetof(values, rate), .initial = "0.1"},
    {.name = "quiet", .type = NN_FLAG, .offset = offsetof(values, quiet), .initial = "no"},
    {NULL}};

static bool parse(const char *line, values *v)
{
    nn_words words;
    nn_options options = {0};
    bool ok = nn_split(&words, line, ' ', &error) &&
              nn_parse_options(&options, words.count, words.items,
                               (const nn_setting *[]){table, NULL}, &error) &&
              nn_apply_options(&options, table, v, &error);
    nn_words_destroy(&words);
    return ok;
}

TEST(a_command_line_overrides_the_defaults)
{
    values v;
    ASSERT_OK(parse("x -n 4 file --count=5 --quiet", &v));
    ck_assert(v.count == 5 && v.shape == 1 && v.rate == 0.1 && v.quiet);
    ASSERT_REFUSED(parse("x --count 2.5", &v), "whole number from 1 to 9");
    ASSERT_REFUSED(parse("x --shape rou", &v), "rou");
    ASSERT_REFUSED(parse("x --shape flat --shape round", &v), "given twice");
    ASSERT_REFUSED(parse("x --rate nan", &v), "rate");
    ASSERT_REFUSED(parse("x --colour red", &v), "no option --colour");
}

TEST(text_gives_every_number_back)
{
    for (int i = 0; i < 1000; i++) {
        values v = {.rate = ad_random_normal(ad_seed(0), i) * pow(10, i % 40 - 20)}, back = {0};
        ASSERT_OK(nn_set(&table[2], &back, nn_setting_text(&table[2], &v).text, &error));
        ck_assert(back.rate == v.rate);
    }
}
