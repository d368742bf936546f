#include "loader.h"

#include "../../util/abi.h"
#include "../machine/lock.h"
#include "../machine/openmp.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <ltdl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char entry_symbol[] = "opd_plugin_entry";

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

opd_status loader_list(struct arena *arena, const char *folder, struct list *names)
{
    DIR *stream = opendir(folder);
    if (!stream && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        return fail(OPD_IO_ERROR, "cannot search %s for backends: %s", folder, strerror(errno));
    if (!stream)
        return OPD_OK;
    opd_status status = OPD_OK;
    for (const struct dirent *file = NULL; status == OPD_OK && (file = readdir(stream));) {
        const int stem = (int)strlen(file->d_name) - 3;
        if (stem > 0 && strcmp(file->d_name + stem, ".so") == 0)
            status = list_add(names, arena, arena_print(arena, "%.*s", stem, file->d_name));
    }
    closedir(stream);
    if (names->count)
        qsort(names->items, (size_t)names->count, sizeof(void *), compare_names);
    return status;
}

/* The dynamic loader maps a truncated file without looking, and the process dies of SIGBUS. It
 * also says "no such file" of a library for another processor. */
static opd_status check_elf(int fd, const char *path)
{
    struct stat file;
    ElfW(Ehdr) header;
    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) ||
        pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return fail(OPD_IO_ERROR, "%s is not a shared library (it has no ELF header)", path);

    Dl_info self;
    const ElfW(Ehdr) *ours = dladdr(entry_symbol, &self) ? self.dli_fbase : &header;
    if (header.e_machine != ours->e_machine || header.e_ident[EI_CLASS] != ours->e_ident[EI_CLASS])
        return fail(OPD_IO_ERROR, "%s was built for another kind of processor", path);

    const size_t size = (size_t)file.st_size;
    for (size_t i = 0; i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        const off_t offset = (off_t)(header.e_phoff + i * header.e_phentsize);
        if (pread(fd, &segment, sizeof segment, offset) != sizeof segment ||
            segment.p_offset > size || segment.p_filesz > size - segment.p_offset)
            return fail(OPD_IO_ERROR, "%s is truncated: it ends after %zu bytes", path, size);
    }
    return OPD_OK;
}

static opd_status check_file(const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail(OPD_IO_ERROR, "cannot open %s: %s", path, strerror(errno));
    const opd_status status = check_elf(fd, path);
    close(fd);
    return status;
}

/* Resident, because closing a module that has used OpenMP crashes. */
static opd_status open_resident(const char *path, const opd_plugin **entry)
{
    static bool initialized;
    lt_dladvise advice = NULL;
    if ((!initialized && lt_dlinit() != 0) || lt_dladvise_init(&advice) != 0)
        return fail(OPD_IO_ERROR, "libltdl does not start: %s", lt_dlerror());
    initialized = true;
    lt_dladvise_resident(&advice);
    lt_dladvise_local(&advice);
    lt_dlhandle module = lt_dlopenadvise(path, advice);
    lt_dladvise_destroy(&advice);
    if (!module)
        return fail(OPD_IO_ERROR, "libltdl cannot open %s: %s", path, lt_dlerror());
    *entry = lt_dlsym(module, entry_symbol);
    if (!*entry)
        return invalid("%s is not an opdock plugin: it does not export %s", path, entry_symbol);
    return OPD_OK;
}

opd_status loader_open(const char *path, opd_plugin *plugin)
{
    TRY(check_file(path));

    /* libltdl calls every failure "file not found", and binds lazily, so that a missing function
     * would end the process at its first call. A strict dlopen first has neither fault. */
    void *strict = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!strict)
        return fail(OPD_IO_ERROR, "%s", dlerror());
    const opd_plugin *entry = NULL;
    lock(LOCK_LIBRARIES);
    const opd_status status = open_resident(path, &entry);
    unlock(LOCK_LIBRARIES);
    openmp_notice(strict);
    dlclose(strict);
    TRY(status);

    if (entry->abi_version != OPD_ABI_VERSION)
        return invalid("%s was built for plugin ABI version %d, and this opdock has version %d",
                       path, entry->abi_version, OPD_ABI_VERSION);
    copy_sized(plugin, sizeof *plugin, entry);
    return plugin->start || plugin->kernels || plugin->ops
               ? OPD_OK
               : invalid("%s has no kernels, operators or start function", path);
}
