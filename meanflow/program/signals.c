#include "signals.h"

#include <signal.h>
#include <unistd.h>

/* A closed pipe or a file-size limit should fail a write, not kill the program. */
static const struct {
    int number;
    bool ends_the_program;
} handled[] = {{SIGINT, true}, {SIGTERM, true}, {SIGHUP, true}, {SIGPIPE, false}, {SIGXFSZ, false}};
static struct sigaction previous[LENGTH(handled)];

static volatile sig_atomic_t is_deferred, stop_requested;

static nn_path temporary_files[16];
static int writes_expected;

void expect_write(const char *path)
{
    temporary_files[writes_expected++ % LENGTH(temporary_files)] = nn_temporary_path(path);
}

void remove_unfinished_files(void)
{
    /* A name that is being copied just now is not yet one of ours. */
    for (int i = 0; i < LENGTH(temporary_files); i++)
        if (strstr(temporary_files[i].text, ".dualtape-"))
            unlink(temporary_files[i].text);
}

static void on_signal(int number)
{
    int i = 0;
    while (handled[i].number != number)
        i++;
    bool is_ignored = previous[i].sa_handler == SIG_IGN; /* as under nohup */
    if (is_deferred && !stop_requested && !(is_ignored && number == SIGHUP)) {
        stop_requested = 1;
    } else if (!is_ignored) {
        remove_unfinished_files();
        sigaction(number, &previous[i], NULL);
        raise(number);
    }
}

void signals_begin(void)
{
    for (int i = 0; i < LENGTH(handled); i++) {
        struct sigaction action = {.sa_handler = handled[i].ends_the_program ? on_signal : SIG_IGN,
                                   .sa_flags = SA_RESTART};
        sigaction(handled[i].number, &action, &previous[i]);
    }
}

void signals_end(void)
{
    for (int i = 0; i < LENGTH(handled); i++)
        sigaction(handled[i].number, &previous[i], NULL);
    stop_requested = 0;
}

void defer_signals(bool deferred)
{
    is_deferred = deferred;
}

bool is_stop_requested(void)
{
    return stop_requested;
}
