/* Exif data is a TIFF file, whose first directory has entries of 12 bytes. */
#include "image.h"

/* 0 past the end. */
static size_t number_at(const uint8_t *exif, size_t length, size_t at, size_t bytes)
{
    size_t number = 0;
    for (size_t i = 0; i < bytes && at + bytes <= length; i++)
        number = number << 8 | exif[at + (*exif == 'M' ? i : bytes - 1 - i)];
    return number;
}

int exif_orientation(const uint8_t *exif, size_t bytes)
{
    enum { ORIENTATION_TAG = 0x112 };
    const size_t directory = number_at(exif, bytes, 4, 4);
    for (size_t i = 0; i < number_at(exif, bytes, directory, 2); i++) {
        const size_t entry = directory + 2 + 12 * i, value = number_at(exif, bytes, entry + 8, 2);
        if (number_at(exif, bytes, entry, 2) == ORIENTATION_TAG && value >= 1 && value <= 8)
            return (int)value;
    }
    return 1;
}
