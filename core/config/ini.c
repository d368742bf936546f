/* iniparser rejects some common spellings, silently cuts or merges others, and has no line
 * numbers. So it gets a normalized text, with one spelling and nothing that it treats specially:
 *
 *     [Runtime]  ; why                   [Runtime@1]
 *     Path: "C#/a" # why       becomes   Path@2=%22C%23/a%22
 *
 * The suffixes carry the line numbers through, and keep repeated keys apart. */
#include "ini.h"

#include "../../util/heap.h"
#include "../../util/label.h"
#include "../machine/lock.h"
#include "../words.h"
#include "encoding.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if __has_include(<iniparser/iniparser.h>)
#include <iniparser/iniparser.h>
#else
#include <iniparser.h>
#endif

enum {
    MAX_FILE_BYTES = 1 << 20,
    MAX_ENTRIES = 4096, /* iniparser's time is quadratic in them. */
    MAX_NAME = 200,
    MAX_LINE = 1000 /* iniparser's limit, less room for the suffix. */
};

/* In a value, a comment starts at a ; or # that follows a space or a quote. */
static opd_status cut_comment(char *value)
{
    for (char *at = value;; at++) {
        at = find_unquoted(at, ";#");
        if (!at)
            return invalid("a quote is not closed");
        if (!*at || at == value || strchr(" \t\"'", at[-1])) {
            *at = '\0';
            return OPD_OK;
        }
    }
}

static opd_status check_name(const char *name, const char *what)
{
    if (!*name || strlen(name) > MAX_NAME || strpbrk(name, "[]=:;#\"@"))
        return invalid("'%.60s' cannot be the name of a %s", name, what);
    return OPD_OK;
}

static opd_status write_section(FILE *out, char *line, int number)
{
    char *end = strchr(line, ']');
    if (!end)
        return invalid("'%.60s' lacks its ]", line);
    const char *rest = trim(end + 1);
    if (*rest && *rest != ';' && *rest != '#')
        return invalid("'%.60s' follows the section's name; give it a line of its own", rest);
    *end = '\0';
    const char *name = trim(line + 1);
    TRY(check_name(name, "section"));
    fprintf(out, "[%s@%d]\n", name, number);
    return OPD_OK;
}

static opd_status write_key(FILE *out, char *line, int number)
{
    char *separator = strpbrk(line, "=:");
    if (!separator)
        return invalid("'%.60s' is not 'key = value', a [section] or a comment", line);
    *separator = '\0';
    const char *name = trim(line);
    TRY(check_name(name, "key"));
    TRY(cut_comment(separator + 1));
    int length = fprintf(out, "%s@%d=", name, number);
    for (const char *at = trim(separator + 1); *at; at++)
        length += fprintf(out, strchr("%;#\"'\\", *at) ? "%%%02X" : "%c", *at);
    fputc('\n', out);
    return length > MAX_LINE ? invalid("the line is over %d characters long", MAX_LINE) : OPD_OK;
}

static opd_status normalize(FILE *out, const char *name, char *text)
{
    for (int number = 1, entries = 0; *text; number++) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end ? 1 : 0);
        *end = '\0';
        char *line = trim(text);
        text = next;
        if (!*line || *line == ';' || *line == '#')
            continue;
        if (++entries > MAX_ENTRIES)
            return invalid("%s:%d: over %d keys and sections", name, number, MAX_ENTRIES);
        if ((*line == '[' ? write_section : write_key)(out, line, number) != OPD_OK)
            return invalid("%s:%d: %s", name, number, opd_last_error());
    }
    return OPD_OK;
}

static char *unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (*from == '%' && from[1] && from[2]) {
            *to++ = (char)strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
            from += 2;
        } else {
            *to++ = *from;
        }
    }
    if (*text)
        *to = '\0';
    return text;
}

/* iniparser's keys are "section@1" for a section and "section@1:key@2" within it. */
static opd_status collect(const dictionary *parsed, struct arena *arena, const char *name,
                          const char *folder, struct list *entries)
{
    for (size_t i = 0; i < (size_t)parsed->n; i++) { /* n is unsigned from iniparser 4.2. */
        const char *full = parsed->key[i], *key = strchr(full, ':');
        const struct ini_entry entry = {
            .origin = arena_print(arena, "%s:%s", name, strrchr(full, '@') + 1),
            .folder = folder,
            .section = arena_print(arena, "%.*s", (int)strcspn(full, "@:"), full),
            .key = key ? arena_print(arena, "%.*s", (int)strcspn(key + 1, "@"), key + 1) : NULL,
            .value = unescape(arena_text(arena, parsed->val[i] ? parsed->val[i] : ""))};
        const struct ini_entry *kept = arena_copy(arena, &entry, sizeof entry);
        if (arena->failed)
            return OPD_OUT_OF_MEMORY;
        TRY(list_add(entries, arena, kept));
    }
    return OPD_OK;
}

/* iniparser 4.1 loads only from a path: a file in memory has one, if /proc is mounted. */
struct temporary {
    FILE *file;
    struct label path;
    bool on_disk;
};

static opd_status lacks_temporary(const char *name)
{
    return fail(OPD_IO_ERROR, "cannot read %s by way of a temporary file: %s", name,
                strerror(errno));
}

static opd_status temporary_open(struct temporary *temporary, const char *name)
{
    int fd = access("/proc/self/fd", X_OK) == 0 ? memfd_create("opdock.ini", MFD_CLOEXEC) : -1;
    temporary->on_disk = fd < 0;
    temporary->path = fd < 0 ? label("/tmp/opdock-XXXXXX") : label("/proc/self/fd/%d", fd);
    if (fd < 0)
        fd = mkstemp(temporary->path.text);
    temporary->file = fd < 0 ? NULL : fdopen(fd, "w");
    if (temporary->file)
        return OPD_OK;
    lacks_temporary(name);
    if (fd >= 0)
        close(fd);
    return OPD_IO_ERROR;
}

/* iniparser opens the file again. If it cannot, it prints a line and gives no cause. */
static opd_status check_reopens(const struct temporary *temporary, const char *name)
{
    const int fd = fflush(temporary->file) ? -1 : open(temporary->path.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return lacks_temporary(name);
    close(fd);
    return OPD_OK;
}

static opd_status parse(struct arena *arena, const char *name, const char *folder, char *text,
                        struct list *entries)
{
    struct temporary normal;
    TRY(temporary_open(&normal, name));
    opd_status status = normalize(normal.file, name, text);
    if (status == OPD_OK)
        status = check_reopens(&normal, name);
    if (status == OPD_OK) {
        lock(LOCK_LIBRARIES);
        dictionary *parsed = iniparser_load(normal.path.text);
        const int cause = errno;
        unlock(LOCK_LIBRARIES);
        status = parsed ? collect(parsed, arena, name, folder, entries)
                        : fail(OPD_IO_ERROR, "cannot read %s: %s", name, strerror(cause));
        iniparser_freedict(parsed);
    }
    fclose(normal.file);
    if (normal.on_disk)
        unlink(normal.path.text);
    return status;
}

opd_status ini_read_text(struct arena *arena, const char *name, const char *text,
                         struct list *entries)
{
    return parse(arena, name, NULL, arena_text(arena, text), entries);
}

/* The absolute folder that `path` names the file in, even if the file is a link to elsewhere. */
static const char *folder_of(struct arena *arena, const char *path)
{
    char resolved[PATH_MAX];
    const char *slash = strrchr(path, '/');
    const char *folder = slash ? arena_print(arena, "%.*s/", (int)(slash - path), path) : ".";
    return realpath(folder, resolved) ? arena_text(arena, resolved) : NULL;
}

opd_status ini_read_file(struct arena *arena, const char *path, struct list *entries)
{
    char *text = NULL;
    TRY(read_text_file(arena->heap, path, MAX_FILE_BYTES, &text));
    const opd_status status = parse(arena, path, folder_of(arena, path), text, entries);
    heap_release(arena->heap, text);
    return status;
}
