#include "cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_in(const char *folder, const char *name)
{
    char path[2 * PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, "re");
}

/* Reads up to two numbers. A missing one, or "max", stays 0. */
static void read_numbers(const char *folder, const char *name, long *first, long *second)
{
    char line[64], *end = NULL;
    FILE *file = open_in(folder, name);
    if (!file)
        return;
    if (fgets(line, sizeof line, file)) {
        *first = strtol(line, &end, 10);
        if (second)
            *second = strtol(end, NULL, 10);
    }
    fclose(file);
}

/* Lowers `threads` to the group's own quota, and to that of each of its parents. */
static long cap_by_group(long threads, const char *mount, const char *group)
{
    char folder[2 * PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", mount, group);
    for (;;) {
        long quota = 0, period = 0;
        read_numbers(folder, "cpu.max", &quota, &period);
        read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
        if (quota > 0 && period > 0 && (quota - 1) / period + 1 < threads)
            threads = (quota - 1) / period + 1;
        char *last = strrchr(folder + strlen(mount), '/');
        if (!last)
            return threads;
        *last = '\0';
    }
}

static bool lists_cpu(char *controllers)
{
    for (const char *name = NULL; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

/* A container's mount shows only the part of the hierarchy below `root`. */
static const char *below(const char *root, const char *group)
{
    const size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    return strncmp(group, root, length) == 0 && (!group[length] || group[length] == '/')
               ? group + length
               : "";
}

/* A line is "ID PARENT DEVICE ROOT MOUNT OPTIONS... - TYPE SOURCE OPTIONS". */
static long cap_by_mounts(long threads, const char *self, bool unified, const char *group)
{
    FILE *mounts = open_in(self, "mountinfo");
    char line[PATH_MAX], root[PATH_MAX], mount[PATH_MAX], type[16], options[256];
    while (mounts && fgets(line, sizeof line, mounts)) {
        const char *rest = strstr(line, " - ");
        if (rest && sscanf(line, "%*s %*s %*s %4095s %4095s", root, mount) == 2 &&
            sscanf(rest, " - %15s %*s %255s", type, options) == 2 &&
            strcmp(type, unified ? "cgroup2" : "cgroup") == 0 && (unified || lists_cpu(options)))
            threads = cap_by_group(threads, mount, below(root, group));
    }
    if (mounts)
        fclose(mounts);
    return threads;
}

/* A line is "ID:CONTROLLERS:GROUP", with no controllers in version 2. */
long cgroup_cap_threads(long threads, const char *self)
{
    FILE *groups = open_in(self, "cgroup");
    char line[PATH_MAX];
    while (groups && fgets(line, sizeof line, groups)) {
        char *group = line;
        line[strcspn(line, "\n")] = '\0';
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        const bool unified = group && !*controllers;
        if (group && (unified || lists_cpu(controllers)))
            threads = cap_by_mounts(threads, self, unified, group);
    }
    if (groups)
        fclose(groups);
    return threads;
}
