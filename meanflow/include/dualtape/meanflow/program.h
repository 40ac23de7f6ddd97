/* The `meanflow` program as a function, for a program that brings its own parts. */
#ifndef DUALTAPE_MEANFLOW_PROGRAM_H
#define DUALTAPE_MEANFLOW_PROGRAM_H

#include <dualtape/meanflow/model.h>

AD_BEGIN_API

/* Runs one command line and returns its exit status. Unlike the rest of the library it prints,
 * handles signals while it runs, and ends the process if memory runs out inside Jansson. */
int meanflow_main(int argc, char **argv, const meanflow_extensions *extensions);

AD_END_API

#endif
