#include "shell.h"

#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

char out[1 << 20], err[1 << 20];
static char sandbox[PATH_MAX / 2];

void enter_sandbox(void)
{
    char name[] = "/tmp/opdock-test-XXXXXX";
    cr_assert(mkdtemp(name) && chdir(name) == 0 && getcwd(sandbox, sizeof sandbox));
    setenv("HOME", sandbox, 1);
    unsetenv("XDG_CONFIG_HOME");
    setenv("OPDOCK_CONFIG", "/dev/null", 1);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void leave_sandbox(void)
{
    nftw(sandbox, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

const char *in_sandbox(const char *name)
{
    static char paths[4][PATH_MAX];
    static int next;
    char *path = paths[next++ % 4];
    snprintf(path, PATH_MAX, "%s/%s", sandbox, name);
    return path;
}

void write_bytes(const char *path, const void *bytes, size_t length)
{
    FILE *file = fopen(path, "wb");
    cr_assert(file && fwrite(bytes, 1, length, file) == length && fclose(file) == 0, "%s", path);
}

void write_text(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

char *read_bytes(const char *path, size_t *length)
{
    FILE *file = fopen(path, "rb");
    cr_assert(file && fseek(file, 0, SEEK_END) == 0, "cannot read %s", path);
    *length = (size_t)ftell(file);
    char *bytes = calloc(*length + 1, 1);
    cr_assert(fseek(file, 0, SEEK_SET) == 0 && fread(bytes, 1, *length, file) == *length);
    fclose(file);
    return bytes;
}

static void take_output(const char *name, char *text)
{
    size_t length = 0;
    char *bytes = read_bytes(in_sandbox(name), &length);
    cr_assert_lt(length, sizeof out, "the command printed more than a test can hold");
    snprintf(text, sizeof out, "%s", bytes);
    free(bytes);
}

int shell(const char *format, ...)
{
    char command[4096], whole[8192];
    va_list args;
    va_start(args, format);
    vsnprintf(command, sizeof command, format, args);
    va_end(args);
    snprintf(whole, sizeof whole, "PATH='%s/cli':$PATH; (%s) >.stdout 2>.stderr", BUILD, command);
    const int status = system(whole); /* NOLINT(cert-env33-c): a shell is the point. */
    take_output(".stdout", out);
    take_output(".stderr", err);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void assert_json(const char *condition)
{
    write_text("j.json", out);
    assert_exits(0, "python3 -c \"import json; j = json.load(open('j.json')); assert %s, j\"",
                 condition);
}

void configure_commands(const char *settings)
{
    write_text("commands.ini", test_options(settings).config_text);
    setenv("OPDOCK_CONFIG", in_sandbox("commands.ini"), 1);
}
