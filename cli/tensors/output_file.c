#include "output_file.h"

#include "../report.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static struct pending {
    FILE *file;
    char path[PATH_MAX];
    char temporary[PATH_MAX + 16]; /* Empty for a pipe or a device, which is written directly. */
} pending[OPD_MAX_SLOTS];
static volatile sig_atomic_t pending_count;

static void remove_temporaries(void)
{
    for (int i = 0; i < pending_count; i++)
        if (pending[i].temporary[0])
            unlink(pending[i].temporary);
}

static void on_signal(int number)
{
    remove_temporaries();
    raise(number); /* SA_RESETHAND has put the default action back. */
}

static void watch_for_the_end(void)
{
    const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct sigaction old;
        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(signals[i],
                      &(struct sigaction){.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND},
                      NULL);
    }
    atexit(remove_temporaries);
}

static FILE *open_temporary(struct pending *p, mode_t mode)
{
    const char *slash = strrchr(p->path, '/');
    const size_t folder = slash ? (size_t)(slash + 1 - p->path) : 0;
    memcpy(p->temporary, p->path, folder);
    snprintf(p->temporary + folder, sizeof p->temporary - folder, ".opdock-XXXXXX");
    const int fd = mkstemp(p->temporary);
    if (fd < 0)
        return NULL;
    fchmod(fd, mode);
    return fdopen(fd, "wb");
}

FILE *output_file_open(const char *path)
{
    if (pending_count == OPD_MAX_SLOTS)
        misuse("at most %d files can be written at once", OPD_MAX_SLOTS);
    if (pending_count == 0)
        watch_for_the_end();
    struct pending *p = &pending[pending_count++];
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    const mode_t mask = umask(0);
    umask(mask);
    /* A link stays a link: what it points to is replaced. */
    if (!realpath(path, p->path) && COPY(p->path, "%s", path) >= PATH_MAX)
        die("cannot write %s: %s", path, strerror(ENAMETOOLONG));
    if (exists && !S_ISREG(old.st_mode))
        p->file = fopen(path, "wb");
    else if (!exists || access(path, W_OK) == 0)
        p->file = open_temporary(p, exists ? old.st_mode & 0777 : 0666 & ~mask);
    if (!p->file)
        die("cannot write %s: %s", path, strerror(errno));
    return p->file;
}

void output_files_commit(void)
{
    for (struct pending *p = pending; p < pending + pending_count; p++)
        if (fflush(p->file) != 0 || ferror(p->file) ||
            (p->temporary[0] && fsync(fileno(p->file)) != 0) || fclose(p->file) != 0)
            die("cannot write %s: %s", p->path, strerror(errno));
    for (struct pending *p = pending; p < pending + pending_count; p++)
        if (p->temporary[0] && rename(p->temporary, p->path) != 0)
            die("cannot write %s: %s", p->path, strerror(errno));
    pending_count = 0;
}
