#include "file.h"

#include "../../core/words.h"
#include "../../util/label.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define TITLE "opdock tuning, version "
enum { VERSION = 1, MOST_BYTES = 64 << 20 };

const char *tuning_field(struct arena *arena, const char *text)
{
    char *field = arena_text(arena, text);
    for (char *at = field; *at; at++)
        if (*at == '|' || (unsigned char)*at < ' ')
            *at = '?';
    return field;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) > strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static void parse_line(struct arena *arena, struct tuning_line *line)
{
    const char *fields[FIELD_COUNT] = {NULL};
    char *rest = arena_text(arena, line->text);
    if (!*rest || *rest == '#')
        return;
    for (int i = 0; i < FIELD_COUNT && rest; i++)
        fields[i] = trim(strsep(&rest, "|"));
    line->damaged = rest || !fields[TIME] || !ends_with(fields[TIME], " ms") ||
                    !isdigit((unsigned char)*fields[THREADS]) || !strchr(fields[WINNER], ':');
    if (!line->damaged)
        memcpy(line->fields, fields, sizeof fields);
}

static opd_status parse(struct arena *arena, const char *path, char *text, struct list *lines)
{
    text += strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    const char *title = trim(strsep(&text, "\n"));
    if (strncmp(title, TITLE, strlen(TITLE)) != 0)
        return invalid("%s is not a tuning file: it does not start with '" TITLE "%d'", path,
                       VERSION);
    if (strcmp(title, label(TITLE "%d", VERSION).text) != 0)
        return invalid("%s has version %.20s, but this opdock reads version %d", path,
                       title + strlen(TITLE), VERSION);
    for (int number = 2; text && *text; number++) {
        struct tuning_line *line = arena_allocate(arena, sizeof *line);
        if (!line)
            return OPD_OUT_OF_MEMORY;
        line->number = number;
        line->text = trim(strsep(&text, "\n"));
        parse_line(arena, line);
        TRY(list_add(lines, arena, line));
    }
    return arena->failed ? OPD_OUT_OF_MEMORY : OPD_OK;
}

static opd_status io_error(const char *verb, const char *path)
{
    return fail(OPD_IO_ERROR, "cannot %s the tuning file %s: %s", verb, path, strerror(errno));
}

static opd_status read_open(struct arena *arena, const char *path, int fd, struct list *lines)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return io_error("read", path);
    if (!S_ISREG(file.st_mode) || file.st_size > MOST_BYTES)
        return invalid("the tuning file %s is not a plain file of at most %d MB", path,
                       MOST_BYTES >> 20);
    char *text = arena_allocate(arena, (size_t)file.st_size + 1);
    if (!text)
        return OPD_OUT_OF_MEMORY;
    ssize_t length = 0, got = 0;
    while ((got = read(fd, text + length, (size_t)(file.st_size - length))) > 0)
        length += got;
    if (got < 0)
        return io_error("read", path);
    for (ssize_t i = 0; i < length; i++)
        if (!text[i])
            text[i] = '?';
    return length ? parse(arena, path, text, lines) : OPD_OK;
}

opd_status tuning_file_read(struct arena *arena, const char *path, struct list *lines)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? OPD_OK : io_error("read", path);
    const opd_status status = read_open(arena, path, fd, lines);
    close(fd);
    return status;
}

/* The writer before us renames another file over the one that we waited on. Then we start again. */
static int open_locked(const char *path, struct stat *file)
{
    for (;;) {
        const int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
        struct stat named;
        if (fd < 0)
            return -1;
        const bool locked = flock(fd, LOCK_EX) == 0 && fstat(fd, file) == 0;
        if (locked && stat(path, &named) == 0 && named.st_ino == file->st_ino)
            return fd;
        const int cause = errno;
        close(fd);
        errno = cause;
        if (!locked && cause != EINTR)
            return -1;
    }
}

static bool is_replaced(const struct tuning_line *old, const struct list *entries)
{
    FOR_EACH (const struct tuning_line, entry, entries) {
        bool same = old->fields[PROBLEM] != NULL;
        for (int i = PROBLEM; same && i <= THREADS; i++)
            same = strcmp(old->fields[i], entry->fields[i]) == 0;
        if (same)
            return true;
    }
    return false;
}

/* A damaged line becomes a comment, which keeps it and ends its warnings. */
static void print_lines(FILE *file, const struct list *lines, const struct list *entries)
{
    fprintf(file, TITLE "%d\n", VERSION);
    if (!lines->count)
        fputs("# problem | processor | threads | backends | winner | time\n", file);
    FOR_EACH (const struct tuning_line, line, lines)
        if (!is_replaced(line, entries))
            fprintf(file, "%s%s\n", line->damaged ? "# damaged: " : "", line->text);
    FOR_EACH (const struct tuning_line, entry, entries)
        for (int i = 0; i < FIELD_COUNT; i++)
            fprintf(file, "%s%s", entry->fields[i], i + 1 < FIELD_COUNT ? " | " : "\n");
}

/* The lock makes one temporary name enough, and the next writer takes over any that is left. */
static opd_status replace(const char *path, mode_t mode, const struct list *lines,
                          const struct list *entries)
{
    char real[PATH_MAX], temporary[PATH_MAX + 8];
    if (!realpath(path, real))
        return io_error("write", path);
    snprintf(temporary, sizeof temporary, "%s.new", real);
    unlink(temporary);
    FILE *file = fopen(temporary, "wxe");
    if (!file)
        return io_error("write", path);
    print_lines(file, lines, entries);
    const bool written = fflush(file) == 0 && !ferror(file) && fchmod(fileno(file), mode) == 0 &&
                         fsync(fileno(file)) == 0;
    if (fclose(file) == 0 && written && rename(temporary, real) == 0)
        return OPD_OK;
    const opd_status status = io_error("write", path);
    unlink(temporary);
    return status;
}

opd_status tuning_file_update(struct arena *arena, const char *path, const struct list *entries)
{
    struct stat file;
    const int fd = open_locked(path, &file);
    if (fd < 0)
        return io_error("write", path);
    struct list lines = {0};
    opd_status status = read_open(arena, path, fd, &lines);
    if (status == OPD_OK)
        status = replace(path, file.st_mode & 0777, &lines, entries);
    close(fd);
    return status;
}
