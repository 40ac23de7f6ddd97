/* From a command line to a command and an exit status. */
#include "commands/commands.h"

#include <errno.h>
#include <signal.h>

static const command *const commands[] = {&train_command,  &sample_command, &eval_command,
                                          &score_command,  &plot_command,   &inspect_command,
                                          &compare_command};

enum { EXIT_USAGE = 2 };

static void print_overview(FILE *stream, const char *program)
{
    fprintf(stream,
            "Usage: %s COMMAND ...\n\nTrains generative models that sample in one step.\n\n",
            program);
    for (int i = 0; i < LENGTH(commands); i++)
        fprintf(stream, "  %-8s %.*s\n", commands[i]->name,
                (int)strcspn(commands[i]->summary, "\n"), commands[i]->summary);
    fprintf(stream, "\n'%s COMMAND --help' shows a command's options.\n", program);
}

static int dispatch(int argc, char **argv, const char *program,
                    const meanflow_extensions *extensions)
{
    ad_error error = {""};
    invocation call = {.extensions = extensions, .error = &error};
    for (int i = 0; i < LENGTH(commands); i++)
        if (same(commands[i]->name, argv[1]))
            call.command = commands[i];
    if (!call.command) {
        fprintf(stderr, "%s: there is no command '%s'\n\n", program, argv[1]);
        print_overview(stderr, program);
        return EXIT_USAGE;
    }
    bool ok = parse_options(&call, argc - 1, argv + 1);
    if (ok && option_given(&call, "help"))
        print_help(&call, program);
    else
        ok = ok && call.command->run(&call);
    if (ok)
        return EXIT_SUCCESS;
    fprintf(stderr, "%s: %s\n", program, error.message);
    if (call.misused)
        fprintf(stderr, "See '%s %s --help'.\n", program, call.command->name);
    return call.misused ? EXIT_USAGE : EXIT_FAILURE;
}

int meanflow_main(int argc, char **argv, const meanflow_extensions *extensions)
{
    /* A closed pipe or a file-size limit should fail a write, not kill the program. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    const char *program = program_invocation_short_name;
    int status = argc < 2 ? EXIT_USAGE : EXIT_SUCCESS;
    if (argc < 2 || same(argv[1], "--help") || same(argv[1], "-h") || same(argv[1], "help"))
        print_overview(argc < 2 ? stderr : stdout, program);
    else if (same(argv[1], "--version"))
        printf("dualtape %s\n", VERSION);
    else
        status = dispatch(argc, argv, program, extensions);
    if (status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
        fprintf(stderr, "%s: cannot write to standard output: %s\n", program, strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
