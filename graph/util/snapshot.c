#include "snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

static void release_temporary(void *object)
{
    const struct file *file = object;
    if (file->memory)
        munmap((void *)file->memory, (size_t)file->bytes);
    if (file->descriptor >= 0)
        close(file->descriptor);
}

/* Its descriptor is -1 if the folder takes none. The default is not /tmp, which is often memory. */
static struct file *open_temporary(struct scope *scope)
{
    const char *folder = secure_getenv("TMPDIR");
    struct file *file = NEW(scope, struct file, 1);
    *file = (struct file){open(folder && *folder ? folder : "/var/tmp",
                               O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR),
                          .what = "the copy of the weights"};
    scope_own(scope, file, release_temporary);
    return file;
}

/* Other programs need the disk too, and a write past `ulimit -f` would end the process. */
static bool has_room(const struct file *file, size_t bytes)
{
    enum { SPARE_BYTES = 256 << 20 };
    struct statvfs disk;
    struct rlimit limit;
    return fstatvfs(file->descriptor, &disk) == 0 &&
           (uint64_t)disk.f_bavail * disk.f_frsize >= bytes + SPARE_BYTES &&
           getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)file->bytes + bytes <= limit.rlim_cur;
}

/* Plain writes of this size, to space that is allocated, take half the time that sendfile does. */
static bool append(struct scope *scope, const struct file *to, const struct file *from,
                   int64_t position, size_t bytes)
{
    enum { PIECE_BYTES = 256 << 10 };
    char *piece = scope_block(scope, PIECE_BYTES);
    ssize_t written = 1;
    (void)fallocate(to->descriptor, FALLOC_FL_KEEP_SIZE, to->bytes, (off_t)bytes);
    for (size_t done = 0; done < bytes && written > 0; done += (size_t)written) {
        const size_t count = MIN(PIECE_BYTES, bytes - done);
        must(file_read(from, position + (int64_t)done, piece, count));
        written = TEMP_FAILURE_RETRY(write(to->descriptor, piece, count));
    }
    scope_free(scope, piece);
    return written > 0;
}

static const struct file *copy_to_memory(struct scope *scope, const struct file *from,
                                         int64_t position, size_t bytes)
{
    char *memory = scope_block(scope, bytes);
    must(file_read(from, position, memory, bytes));
    const struct file copy = {-1, (int64_t)bytes, .memory = memory};
    return KEEP(scope, copy);
}

const struct file *snapshot_add(struct snapshot *snapshot, struct scope *scope,
                                const struct file *from, int64_t *position, size_t bytes)
{
    if (!snapshot->temporary)
        snapshot->temporary = open_temporary(scope);
    struct file *to = snapshot->temporary;
    const int64_t start = *position;
    snapshot->is_full =
        snapshot->is_full || !has_room(to, bytes) || !append(scope, to, from, start, bytes);
    *position = snapshot->is_full ? 0 : to->bytes;
    if (snapshot->is_full)
        return copy_to_memory(scope, from, start, bytes);
    to->bytes += (int64_t)bytes;
    return to;
}

void snapshot_finish(struct snapshot *snapshot)
{
    struct file *file = snapshot->temporary;
    if (!file || file->descriptor < 0)
        return;
    if (file->bytes) {
        void *memory = mmap(NULL, (size_t)file->bytes, PROT_READ, MAP_SHARED, file->descriptor, 0);
        if (memory == MAP_FAILED)
            give_up(opd_fail(errno == ENOMEM ? OPD_OUT_OF_MEMORY : OPD_IO_ERROR,
                             "cannot map %s: %s", file->what, strerror(errno)));
        file->memory = memory;
        file->is_mapped = true;
    }
    close(file->descriptor);
    file->descriptor = -1;
}
