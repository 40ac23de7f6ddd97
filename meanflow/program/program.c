/* From a command line to a command and an exit status. */
#include "commands/commands.h"
#include "signals.h"

#include <errno.h>
#include <locale.h>
#include <unistd.h>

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
    file_guard guard = {0};
    invocation call = {.extensions = extensions, .guard = &guard, .error = &error};
    for (int i = 0; i < LENGTH(commands); i++)
        if (same(commands[i]->name, argv[1]))
            call.command = commands[i];
    if (!call.command) {
        fprintf(stderr, "%s: there is no command '%s'\n\n", program, nn_printable(argv[1]).text);
        print_overview(stderr, program);
        return EXIT_USAGE;
    }
    bool ok = parse_options(&call, argc - 1, argv + 1);
    if (ok && option_given(&call, "help"))
        print_help(&call, program);
    else
        ok = ok && check_operands(&call) && call.command->run(&call);
    guard_destroy(&guard);
    if (ok)
        return EXIT_SUCCESS;
    fprintf(stderr, "%s: %s\n", program, nn_printable(error.message).text);
    if (call.misused)
        fprintf(stderr, "See '%s %s --help'.\n", program, call.command->name);
    return call.misused ? EXIT_USAGE : EXIT_FAILURE;
}

/* Jansson's parser goes on after a failed allocation, and may then drop a digit or overrun a
 * buffer. Every file is replaced atomically, so it is safe to stop on the spot. */
static void *allocate_or_exit(size_t size)
{
    void *memory = malloc(size);
    if (memory)
        return memory;
    remove_unfinished_files();
    fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
    _exit(EXIT_FAILURE);
}

static int run_command_line(int argc, char **argv, const meanflow_extensions *extensions)
{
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

int meanflow_main(int argc, char **argv, const meanflow_extensions *extensions)
{
    /* Numbers are read and written with a point, whatever locale the host has set. */
    locale_t hosts_locale = uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
    json_malloc_t hosts_malloc;
    json_free_t hosts_free;
    json_get_alloc_funcs(&hosts_malloc, &hosts_free);
    json_set_alloc_funcs(allocate_or_exit, free);
    signals_begin();

    int status = run_command_line(argc, argv, extensions);

    signals_end();
    json_set_alloc_funcs(hosts_malloc, hosts_free);
    freelocale(uselocale(hosts_locale));
    return status;
}
