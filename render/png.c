#include "render/png.h"

#include <errno.h>
#include <png.h>
#include <string.h>
#include <zlib.h>

#include "base/os/disk.h"
#include "base/os/file.h"

static const char note_key[] = "sonopipe";

typedef struct {
    int fd, errnum;
    size_t at, limit;
} stream;

static void flush_nothing(png_structp png) { (void)png; }
static void ignore_warning(png_structp png, png_const_charp message) { (void)png, (void)message; }

static void leave_quietly(png_structp png, png_const_charp message)
{
    (void)message;
    png_longjmp(png, 1);
}

static void write_bytes(png_structp png, png_bytep data, size_t bytes)
{
    stream *s = png_get_io_ptr(png);
    if (!s->errnum)
        s->errnum = s->at + bytes > s->limit ? EFBIG : sono_disk_write(s->fd, data, bytes, s->at);
    s->at += bytes;
}

/* With a fixed format and no failing writes, libpng fails only for want of memory. */
static bool encode(png_structp png, png_infop info, const uint8_t *pixels, int width, int height,
                   int n_parts, const char *note)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_set_IHDR(png, info, (png_uint_32)width, (png_uint_32)height, 8,
                 n_parts > 1 ? PNG_COLOR_TYPE_RGB : PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    /* Speckle has no repeats that are worth searching for. */
    png_set_filter(png, 0, PNG_FILTER_SUB);
    png_set_compression_level(png, Z_BEST_SPEED);
    png_set_compression_strategy(png, Z_RLE);
    png_set_compression_buffer_size(png, 1 << 16);
    png_write_info(png, info);
    for (int y = 0; y < height; y++)
        png_write_row(png, pixels + (ptrdiff_t)y * width * n_parts);
    /* The note follows the pixels, where earlier versions look for it. */
    png_text text = {
        .compression = PNG_TEXT_COMPRESSION_NONE, .key = (char *)note_key, .text = (char *)note};
    if (note)
        png_set_text(png, info, &text, 1);
    png_write_end(png, info);
    return true;
}

int sono_png_write(int fd, const uint8_t *pixels, int width, int height, int n_parts,
                   const char *note)
{
    stream s = {.fd = fd, .limit = sono_disk_size_limit()};
    png_structp png =
        png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, leave_quietly, ignore_warning);
    png_infop info = png_create_info_struct(png);
    png_set_write_fn(png, &s, write_bytes, flush_nothing);
    bool is_encoded = info && encode(png, info, pixels, width, height, n_parts, note);
    png_destroy_write_struct(&png, &info);
    return is_encoded ? s.errnum : ENOMEM;
}

static void read_bytes(png_structp png, png_bytep data, size_t bytes)
{
    stream *s = png_get_io_ptr(png);
    if ((s->errnum = sono_disk_read(s->fd, data, bytes, s->at, NULL)))
        png_longjmp(png, 1);
    s->at += bytes;
}

static int skip_chunk(png_structp png, png_unknown_chunkp chunk)
{
    (void)png, (void)chunk;
    return 1;
}

static void find_note(char note[SONO_PICTURE_NOTE_BYTES], png_structp png, png_infop info)
{
    if (setjmp(png_jmpbuf(png)))
        return;
    /* Treated as unknown, the chunks of pixels are only checked against their checksums. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, (png_const_bytep) "IDAT", 1);
    png_set_read_user_chunk_fn(png, NULL, skip_chunk);
    png_read_info(png, info);
    png_read_end(png, info);
    png_textp texts;
    for (int i = png_get_text(png, info, &texts, NULL); i--;)
        if (strcmp(texts[i].key, note_key) == 0 && strlen(texts[i].text) < SONO_PICTURE_NOTE_BYTES)
            memcpy(note, texts[i].text, strlen(texts[i].text) + 1);
}

int sono_png_read_note(char note[SONO_PICTURE_NOTE_BYTES], const char *path)
{
    stream s = {0};
    *note = '\0';
    int errnum = sono_file_open(&s.fd, path, SONO_FILE_READ);
    if (errnum)
        return errnum;
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, leave_quietly, ignore_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &s, read_bytes);
    if (info)
        find_note(note, png, info);
    else
        s.errnum = ENOMEM;
    png_destroy_read_struct(&png, &info, NULL);
    sono_file_close(s.fd);
    return s.errnum == ENODATA ? 0 : s.errnum;
}
