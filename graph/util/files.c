#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_file(void *object)
{
    const struct file *file = object;
    if (file->descriptor >= 0)
        close(file->descriptor);
}

const struct file *file_open(struct scope *scope, const char *path, const char *what)
{
    static const char lfs[] = "version https://git-lfs";
    struct file *file = NEW(scope, struct file, 1);
    *file = (struct file){-1, .what = scope_print(scope, "%s", what)};
    scope_own(scope, file, close_file);
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0)
        give_up(opd_fail(OPD_IO_ERROR, "cannot open %s: %s", what, strerror(errno)));
    if (!S_ISREG(status.st_mode))
        give_up(opd_fail(OPD_IO_ERROR, "%s is not a regular file", what));
    char start[sizeof lfs] = "";
    if (pread(file->descriptor, start, sizeof lfs - 1, 0) > 0 && strcmp(start, lfs) == 0)
        refuse("%s is a Git LFS pointer, and not the data; `git lfs pull` fetches that", what);
    file->bytes = status.st_size;
    file->modified = status.st_mtim;
    return file;
}

static bool is_unchanged(const struct file *file)
{
    struct stat status;
    return fstat(file->descriptor, &status) == 0 && status.st_size == file->bytes &&
           status.st_mtim.tv_sec == file->modified.tv_sec &&
           status.st_mtim.tv_nsec == file->modified.tv_nsec;
}

opd_status file_read(const struct file *file, int64_t position, void *to, size_t bytes)
{
    if (file->memory) {
        memcpy(to, file->memory + position, bytes);
        return OPD_OK;
    }
    size_t done = 0;
    for (ssize_t got = -1; got != 0 && done<bytes; done += got> 0 ? (size_t)got : 0) {
        got = pread(file->descriptor, (char *)to + done, bytes - done, position + (int64_t)done);
        if (got < 0 && errno != EINTR)
            return opd_fail(OPD_IO_ERROR, "cannot read %s: %s", file->what, strerror(errno));
    }
    if (done < bytes || !is_unchanged(file))
        return opd_fail(OPD_IO_ERROR, "%s has changed since the model was loaded", file->what);
    return OPD_OK;
}
