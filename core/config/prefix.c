#include "prefix.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char library_folder[PATH_MAX];

/* At load, since the loader's name for the library may be relative to the current folder. */
__attribute__((constructor)) static void find_library_folder(void)
{
    Dl_info self;
    char path[PATH_MAX];
    if (!dladdr(library_folder, &self))
        return;
    snprintf(path, sizeof path, "%s", self.dli_fname);
    if (!realpath(dirname(path), library_folder))
        library_folder[0] = '\0';
}

/* What is there but unreadable counts, so that the user hears of it. */
static const char *find(struct arena *arena, const char *folder, const char *name)
{
    char resolved[PATH_MAX];
    if (!*library_folder ||
        !realpath(arena_print(arena, "%s/%s", library_folder, folder), resolved))
        return NULL;
    const char *path = arena_print(arena, "%s/%s", resolved, name);
    return access(path, F_OK) == 0 ? path : NULL;
}

const char *installed_plugin_folder(struct arena *arena)
{
    const char *beside = find(arena, ".", "opdock/.");
    return beside ? arena_print(arena, "%s/opdock", library_folder) : OPD_PLUGINDIR;
}

const char *installed_ini_file(struct arena *arena)
{
    static const char configured[] = OPD_SYSCONFDIR "/opdock.ini";
    const char *own = find(arena, OPD_SYSCONFDIR_FROM_LIBDIR, "opdock.ini");
    return own || access(configured, F_OK) != 0 ? own : configured;
}
