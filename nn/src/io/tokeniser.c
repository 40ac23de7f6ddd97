/* GPT-2's tokens (Radford et al., 2019). Text is cut into words. A word starts as one token for
 * each byte, and neighbours are then merged, in the order that merges.txt lists. The files spell
 * each byte as one printable character. */
#include "json.h"

#include <dualtape/nn/io.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { BYTES = 256, LONGEST_WORD = 1 << 14 };

static const char word_pattern[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";
static const char end_of_text[] = "<|endoftext|>";

typedef struct {
    int32_t left, right, merged, rank;
} merge;

struct nn_tokeniser {
    json_t *vocabulary;     /* from spellings to tokens */
    const char **spellings; /* the reverse */
    int32_t size, of_byte[BYTES];
    unsigned char byte_of_character[2 * BYTES];
    merge *merges; /* sorted by their pairs */
    size_t merge_count;
    pcre2_code *words;
};

/* -1 if there is none. */
static int32_t token_of(const nn_tokeniser *t, const char *spelling, size_t length)
{
    const json_t *token = json_object_getn(t->vocabulary, spelling, length);
    return token ? (int32_t)json_integer_value(token) : -1;
}

static int by_pair(const void *left, const void *right)
{
    const merge *a = left, *b = right;
    return a->left != b->left ? a->left - b->left : a->right - b->right;
}

/* ---- Opening ---- */

/* A byte that is printable in Latin-1 spells itself, and the others take the characters from 256
 * on. */
static bool spell_bytes(nn_tokeniser *t)
{
    int next_spare = BYTES;
    for (int byte = 0; byte < BYTES; byte++) {
        const bool is_printable = (byte > ' ' && byte < 127) || (byte > 160 && byte != 173);
        const int character = is_printable ? byte : next_spare++;
        const char one[] = {(char)character},
                   two[] = {(char)(0xC0 | character >> 6), (char)(0x80 | (character & 63))};
        t->byte_of_character[character] = (unsigned char)byte;
        t->of_byte[byte] = character < 128 ? token_of(t, one, 1) : token_of(t, two, 2);
        if (t->of_byte[byte] < 0)
            return false;
    }
    return true;
}

static bool read_vocabulary(nn_tokeniser *t, const char *path, ad_error *error)
{
    t->vocabulary = nn_read_json(path, error);
    if (!t->vocabulary)
        return false;
    t->size = (int32_t)json_object_size(t->vocabulary);
    t->spellings = nn_allocate(t->size + 1, sizeof(char *), error);
    if (!t->spellings)
        return false;
    const char *spelling;
    json_t *number;
    json_object_foreach (t->vocabulary, spelling, number) {
        const json_int_t token = json_is_integer(number) ? json_integer_value(number) : -1;
        if (token < 0 || token >= t->size || t->spellings[token])
            return ad_error_set(error, "%s: the tokens must be numbered from 0, each once", path);
        t->spellings[token] = spelling;
    }
    return spell_bytes(t) ||
           ad_error_set(error, "%s: it lacks a token for some byte, so it is not of GPT-2's kind",
                        path);
}

/* A line is two spellings and a space between them. */
static bool read_merge(nn_tokeniser *t, char *line)
{
    char *space = strchr(line, ' ');
    if (!space)
        return false;
    merge m = {.left = token_of(t, line, (size_t)(space - line)),
               .right = token_of(t, space + 1, strlen(space + 1)),
               .rank = (int32_t)t->merge_count};
    memmove(space, space + 1, strlen(space));
    m.merged = token_of(t, line, strlen(line));
    t->merges[t->merge_count++] = m;
    return m.left >= 0 && m.right >= 0 && m.merged >= 0;
}

static bool read_merges(nn_tokeniser *t, const char *path, ad_error *error)
{
    nn_mapping file = {0};
    char *text = nn_map(&file, path, error) ? nn_allocate((int64_t)file.size + 1, 1, error) : NULL;
    if (text) {
        memcpy(text, file.bytes, file.size);
        t->merges = nn_allocate((int64_t)file.size / 2 + 1, sizeof(merge), error);
    }
    nn_unmap(&file);
    bool ok = t->merges != NULL;
    char *rest = text;
    const char *line_end = text && strchr(text, '\n') ? "\n" : "\r";
    for (int number = 1; ok && rest; number++) {
        char *line = strsep(&rest, line_end);
        /* No token is spelled with a space. */
        for (char *end = line + strlen(line); end > line && strchr(" \t\r", end[-1]); end--)
            end[-1] = '\0';
        if (*line && (number > 1 || !strstr(line, "#version")) && !read_merge(t, line))
            ok =
                ad_error_set(error, "%s: line %d is no pair of tokens in vocab.json", path, number);
    }
    free(text);
    if (ok)
        qsort(t->merges, t->merge_count, sizeof(merge), by_pair);
    return ok;
}

nn_tokeniser *nn_tokeniser_open(const char *folder, ad_error *error)
{
    nn_tokeniser *t = nn_allocate(1, sizeof *t, error);
    if (t && read_vocabulary(t, nn_file_in(folder, "vocab.json").text, error) &&
        read_merges(t, nn_file_in(folder, "merges.txt").text, error)) {
        int problem;
        PCRE2_SIZE place;
        t->words = pcre2_compile((PCRE2_SPTR)word_pattern, PCRE2_ZERO_TERMINATED,
                                 PCRE2_UTF | PCRE2_UCP, &problem, &place, NULL);
        if (t->words)
            return t;
        ad_error_set(error, "PCRE2 is out of memory, or was built without Unicode");
    }
    nn_tokeniser_close(t);
    return NULL;
}

void nn_tokeniser_close(nn_tokeniser *t)
{
    if (!t)
        return;
    pcre2_code_free(t->words);
    json_decref(t->vocabulary);
    free(t->spellings);
    free(t->merges);
    free(t);
}

/* ---- Encoding ---- */

/* What would join token i of a word with the next; NULL if nothing would. */
static const merge *merge_at(const nn_tokeniser *t, const int32_t *tokens, int64_t count, int64_t i)
{
    if (i + 1 >= count)
        return NULL;
    const merge pair = {.left = tokens[i], .right = tokens[i + 1]};
    return bsearch(&pair, t->merges, t->merge_count, sizeof(merge), by_pair);
}

/* Returns the count of tokens. There is room for one for each byte. */
static int64_t encode_word(const nn_tokeniser *t, const char *word, int64_t count, int32_t *tokens)
{
    for (int64_t i = 0; i < count; i++)
        tokens[i] = t->of_byte[(unsigned char)word[i]];
    for (;;) {
        const merge *first = NULL;
        for (int64_t i = 0; i < count; i++) {
            const merge *m = merge_at(t, tokens, count, i);
            if (m && (!first || m->rank < first->rank))
                first = m;
        }
        if (!first)
            return count;
        int64_t kept = 0;
        for (int64_t i = 0; i < count; i++) {
            const bool joins =
                i + 1 < count && tokens[i] == first->left && tokens[i + 1] == first->right;
            tokens[kept++] = joins ? first->merged : tokens[i];
            i += joins;
        }
        count = kept;
    }
}

/* The same for text without special tokens. */
static int64_t encode_words(const nn_tokeniser *t, ad_tape *tape, const char *text, size_t length,
                            int32_t *tokens)
{
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    int64_t count = 0;
    for (size_t at = 0; at < length && !ad_tape_error(tape);) {
        /* The first match checks that all of it is UTF-8. */
        const int found = match ? pcre2_match(t->words, (PCRE2_SPTR)text, length, at,
                                              at > 0 ? PCRE2_NO_UTF_CHECK : 0, match, NULL)
                                : PCRE2_ERROR_NOMEMORY;
        const size_t end = found > 0 ? pcre2_get_ovector_pointer(match)[1] : length;
        PCRE2_UCHAR reason[128];
        if (found < 0 && pcre2_get_error_message(found, reason, sizeof reason))
            ad_fail(tape, "nn_tokenise: %s", (const char *)reason);
        else if (end - at > LONGEST_WORD)
            ad_fail(tape, "nn_tokenise: a word is longer than %d bytes", LONGEST_WORD);
        else
            count += encode_word(t, text + at, (int64_t)(end - at), tokens + count);
        at = end;
    }
    pcre2_match_data_free(match);
    return count;
}

ad_tensor nn_tokenise(const nn_tokeniser *t, ad_tape *tape, const char *text)
{
    const int32_t end_token = token_of(t, end_of_text, strlen(end_of_text));
    int32_t *tokens = ad_tape_buffer(tape, (strlen(text) + 1) * sizeof(int32_t));
    int64_t count = 0;
    while (tokens && *text) {
        const char *special = end_token >= 0 ? strstr(text, end_of_text) : NULL;
        const size_t length = special ? (size_t)(special - text) : strlen(text);
        count += encode_words(t, tape, text, length, tokens + count);
        text += length;
        if (special) {
            tokens[count++] = end_token;
            text += strlen(end_of_text);
        }
    }
    return ad_from(tape, AD_I32, AD_SHAPE(count), tokens);
}

/* ---- Decoding ---- */

static void write_spelling(const nn_tokeniser *t, FILE *stream, const unsigned char *spelling)
{
    for (; *spelling; spelling++) {
        int character = *spelling;
        if (character >= 0xC2 && character < 0xC6) {
            spelling++;
            character = t->byte_of_character[(character & 7) << 6 | (*spelling & 63)];
        }
        fputc(character, stream);
    }
}

void nn_write_tokens(const nn_tokeniser *t, FILE *stream, ad_tensor tokens)
{
    const int64_t count = ad_count(tokens);
    int32_t *numbers = ad_tape_buffer(ad_tape_of(tokens), (size_t)count * sizeof(int32_t));
    if (!numbers || !ad_read(tokens, AD_I32, numbers, count))
        return;
    for (int64_t i = 0; i < count; i++) {
        if (numbers[i] < 0 || numbers[i] >= t->size) {
            ad_fail(ad_tape_of(tokens), "nn_write_tokens: there is no token %d", numbers[i]);
            return;
        }
        write_spelling(t, stream, (const unsigned char *)t->spellings[numbers[i]]);
    }
}
