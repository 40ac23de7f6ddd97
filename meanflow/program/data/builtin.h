/* Generated data sets, the same on every machine. */
#ifndef PROGRAM_BUILTIN_H
#define PROGRAM_BUILTIN_H

#include "common.h"

bool is_builtin(const char *name);
nn_text builtin_names(void);
/* What --manifold would say of the set; NULL if the name is no set's. */
const char *builtin_manifold(const char *name);
/* nn_table_read for a file or a set. It says what was left out. */
bool read_table(nn_table *t, const char *path, nn_dialect d, ad_error *error);

#endif
