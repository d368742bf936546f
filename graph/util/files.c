#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_file(void *object)
{
    struct file *file = object;
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
}

struct file *file_open(struct scope *scope, const char *path, const char *what)
{
    static const char lfs[] = "version https://git-lfs";
    struct file *file = NEW(scope, struct file, 1);
    *file = (struct file){-1, .what = scope_text(scope, what)};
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

static opd_status has_changed(const struct file *file)
{
    return opd_fail(OPD_IO_ERROR, "%s changed while it was being read", file->what);
}

void file_close(struct file *file)
{
    struct stat status;
    const bool is_same = fstat(file->descriptor, &status) == 0 && status.st_size == file->bytes &&
                         status.st_mtim.tv_sec == file->modified.tv_sec &&
                         status.st_mtim.tv_nsec == file->modified.tv_nsec;
    close_file(file);
    if (!is_same)
        give_up(has_changed(file));
}

/* Lets go of each piece's pages once it is copied, so that they do not count as the process's
 * memory. A fault maps its neighbours too, up to a huge page, so pieces are that large. */
static void read_mapped(const struct file *file, int64_t position, char *to, int64_t bytes)
{
    enum { PIECE_BYTES = 2 << 20 };
    for (const int64_t end = position + bytes; position < end;) {
        const int64_t first = position - position % PIECE_BYTES;
        const int64_t last = MIN(first + PIECE_BYTES, file->bytes);
        to = mempcpy(to, file->memory + position, (size_t)(MIN(last, end) - position));
        madvise((void *)(file->memory + first), (size_t)(last - first), MADV_DONTNEED);
        position = last;
    }
}

static opd_status read_open(const struct file *file, int64_t position, char *to, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t got =
            pread(file->descriptor, to + done, bytes - done, position + (int64_t)done);
        if (got == 0)
            return has_changed(file);
        if (got < 0 && errno != EINTR)
            return opd_fail(OPD_IO_ERROR, "cannot read %s: %s", file->what, strerror(errno));
        done += got > 0 ? (size_t)got : 0;
    }
    return OPD_OK;
}

opd_status file_read(const struct file *file, int64_t position, void *to, size_t bytes)
{
    if (file->read)
        return file->read(file->user, (size_t)position, to, bytes);
    if (!file->memory)
        return read_open(file, position, to, bytes);
    /* A table is read element by element, which must not cost a fault for each. */
    if (file->is_mapped && bytes > sizeof(int64_t))
        read_mapped(file, position, to, (int64_t)bytes);
    else
        memcpy(to, file->memory + position, bytes);
    return OPD_OK;
}
