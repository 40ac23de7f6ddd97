/* The bytes of an input file: mapped, or inflated if it is gzip. */
#ifndef PROGRAM_CONTENTS_H
#define PROGRAM_CONTENTS_H

#include "common.h"

typedef struct {
    const unsigned char *bytes;
    size_t size;
    nn_mapping mapping;
    unsigned char *owned;
} contents;

/* Close it whether or not this succeeds. */
bool contents_open(contents *c, const char *path, ad_error *error);
void contents_close(contents *c);
int64_t contents_checksum(const contents *c);
bool checksum_of_file(const char *path, int64_t *checksum, ad_error *error);
/* Fails for a well-known format that we do not read, and says what to save instead. */
bool check_format(const contents *c, ad_error *error);

#endif
