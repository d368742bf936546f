#include "source.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_descriptor(void *descriptor)
{
    if (*(int *)descriptor >= 0)
        close(*(int *)descriptor);
}

struct file file_open(struct scope *scope, const char *path, const char *what)
{
    static const char lfs[] = "version https://git-lfs";
    int *descriptor = scope_copy(scope, &(int){-1}, sizeof(int));
    scope_own(scope, descriptor, close_descriptor);
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (*descriptor < 0 || fstat(*descriptor, &status) != 0)
        give_up(opd_fail(OPD_IO_ERROR, "cannot open %s: %s", what, strerror(errno)));
    if (!S_ISREG(status.st_mode))
        give_up(opd_fail(OPD_IO_ERROR, "%s is not a regular file", what));
    char start[sizeof lfs] = "";
    if (pread(*descriptor, start, sizeof lfs - 1, 0) > 0 && strcmp(start, lfs) == 0)
        refuse("%s is a Git LFS pointer, and not the data; `git lfs pull` fetches that", what);
    return (struct file){*descriptor, status.st_size, what};
}

void file_read(const struct file *file, int64_t offset, void *to, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t got =
            pread(file->descriptor, (char *)to + done, bytes - done, offset + (int64_t)done);
        if (got == 0 || (got < 0 && errno != EINTR))
            give_up(opd_fail(OPD_IO_ERROR, "cannot read %s: %s", file->what,
                             got ? strerror(errno) : "it has become shorter"));
        done += got > 0 ? (size_t)got : 0;
    }
}
