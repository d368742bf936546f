#include "encoding.h"

#include "../../util/heap.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <string.h>

/* Without a mark, UTF-16 shows in the zero byte of an ASCII first character. */
static const char *wide_encoding(const char *bytes, size_t length)
{
    if (length < 2)
        return NULL;
    if (memcmp(bytes, "\xff\xfe", 2) == 0 || (bytes[0] && !bytes[1]))
        return "UTF-16LE";
    if (memcmp(bytes, "\xfe\xff", 2) == 0 || (!bytes[0] && bytes[1]))
        return "UTF-16BE";
    return NULL;
}

static bool convert_to_utf8(const char *encoding, char *from, size_t *length, char *to)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    size_t left = *length, room = 2 * left;
    const bool whole = iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    iconv_close(converter);
    *length = 2 * *length - room;
    return whole;
}

static void drop_invisibles(char *text)
{
    char *to = text;
    for (const char *from = text; *from;) {
        if (strncmp(from, "\xef\xbb\xbf", 3) == 0) {
            from += 3;
        } else if (strncmp(from, "\xc2\xa0", 2) == 0) {
            *to++ = ' ';
            from += 2;
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
}

/* `text` has room for twice `length`, and a zero. */
static opd_status decode(char *raw, size_t length, const char *path, char *text)
{
    const char *encoding = wide_encoding(raw, length);
    if (!encoding)
        memcpy(text, raw, length);
    if ((encoding && !convert_to_utf8(encoding, raw, &length, text)) || memchr(text, 0, length))
        return invalid("%s is not text in UTF-8 or UTF-16", path);
    text[length] = '\0';
    drop_invisibles(text);
    return OPD_OK;
}

/* `raw` has room for one byte over the limit. The file is closed before iconv, which may need its
 * descriptor to load a converter. */
static opd_status read_raw(const char *path, size_t limit, char *raw, size_t *length)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return fail(OPD_IO_ERROR, "cannot open %s: %s", path, strerror(errno));
    *length = fread(raw, 1, limit + 1, file);
    const int error = ferror(file) ? errno : 0;
    fclose(file);
    if (error)
        return fail(OPD_IO_ERROR, "cannot read %s: %s", path, strerror(error));
    return *length > limit ? invalid("%s is larger than the limit of %zu bytes", path, limit)
                           : OPD_OK;
}

opd_status read_text_file(const opd_options *heap, const char *path, size_t limit, char **text)
{
    *text = heap_allocate(heap, 3 * limit + 2);
    if (!*text)
        return OPD_OUT_OF_MEMORY;
    char *raw = *text + 2 * limit + 1;
    size_t length = 0;
    opd_status status = read_raw(path, limit, raw, &length);
    if (status == OPD_OK)
        status = decode(raw, length, path, *text);
    if (status != OPD_OK)
        heap_release(heap, *text);
    return status;
}
