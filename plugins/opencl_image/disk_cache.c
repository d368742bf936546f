/* A file is a header and the contents. The checksum covers the key too, so a file of another key
 * is a miss, as is a damaged one: some drivers abort the process on a truncated binary. */
#include "disk_cache.h"

#include "../common/hash.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_BYTES = 64 << 20 };

struct header {
    char magic[8];
    uint64_t bytes, checksum;
};

static struct header header_of(const char *key, const void *contents, size_t bytes)
{
    return (struct header){"opdock1", bytes,
                           hash_bytes(hash_bytes(1, contents, bytes), key, strlen(key))};
}

static bool find_path(const char *key, char path[PATH_MAX])
{
    const char *xdg = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    const bool has_xdg = xdg && xdg[0] == '/';
    if (!has_xdg && !(home && home[0] == '/'))
        return false;
    return snprintf(path, PATH_MAX, "%s%s/opdock/opencl/%016" PRIx64, has_xdg ? xdg : home,
                    has_xdg ? "" : "/.cache", hash_bytes(2, key, strlen(key))) < PATH_MAX;
}

static void *read_contents(const opd_backend *backend, const char *key, FILE *file, size_t *bytes)
{
    struct header header;
    if (fread(&header, sizeof header, 1, file) != 1 || header.bytes > MOST_BYTES)
        return NULL;
    *bytes = header.bytes;
    void *contents = backend->host->allocate(backend, *bytes);
    if (contents && fread(contents, 1, *bytes, file) == *bytes) {
        const struct header expected = header_of(key, contents, *bytes);
        if (memcmp(&header, &expected, sizeof header) == 0)
            return contents;
    }
    backend->host->release(backend, contents);
    return NULL;
}

void *cache_load(const opd_backend *backend, const char *key, size_t *bytes)
{
    char path[PATH_MAX];
    FILE *file = find_path(key, path) ? fopen(path, "rbe") : NULL;
    if (!file)
        return NULL;
    void *contents = read_contents(backend, key, file, bytes);
    fclose(file);
    return contents;
}

/* The folders are private, since what is in them gets run. */
static void make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

void cache_store(const char *key, const void *contents, size_t bytes)
{
    char path[PATH_MAX], temporary[PATH_MAX + 8];
    if (!find_path(key, path))
        return;
    make_folders(path);
    snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
    const int fd = mkstemp(temporary);
    if (fd < 0)
        return;
    const struct header header = header_of(key, contents, bytes);
    const bool whole = write(fd, &header, sizeof header) == sizeof header &&
                       write(fd, contents, bytes) == (ssize_t)bytes;
    if (close(fd) != 0 || !whole || rename(temporary, path) != 0)
        unlink(temporary);
}
