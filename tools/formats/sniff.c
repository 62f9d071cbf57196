#include "sniff.h"

#include "../common/text.h"
#include "npy_header.h"

#include <string.h>

typedef struct signature {
    size_t offset;
    const char *bytes;
    size_t size;
    const char *within; /* text that is among the first bytes too, or NULL */
    file_type type;
} signature;

#define AT(offset, literal) offset, literal, sizeof(literal) - 1

static const char from_torch[] =
    "export a model with torch.onnx.export, or save a tensor with numpy.save";

static const char only_run[] = "'graft run' takes it as a regular file";
static const char to_wav[] = "convert it to WAV";
static const char through_ffmpeg[] = "pipe a video through ffmpeg, and give --in -";

static const signature signatures[] = {
    {AT(0, NPY_MAGIC), NULL, {KIND_NPY, "a .npy tensor", NULL}},
    {AT(0, "\x89PNG\r\n\x1a\n"), NULL, {KIND_PNG, "a PNG image", NULL}},
    {AT(0, "\xff\xd8\xff"), NULL, {KIND_JPEG, "a JPEG image", NULL}},
    {AT(8, "WEBP"), "RIFF", {KIND_WEBP, "a WebP image", NULL}},
    {AT(8, "WAVE"), NULL, {KIND_WAV, "a WAV sound", only_run}},
    {AT(0, "YUV4MPEG2"), NULL, {KIND_Y4M, "a Y4M video", "'graft run' takes it as a file or as -"}},
    {AT(0, "fLaC"), NULL, {KIND_FOREIGN, "a FLAC sound", to_wav}},
    {AT(0, "OggS"), NULL, {KIND_FOREIGN, "an Ogg file", to_wav}},
    {AT(0, "ID3"), NULL, {KIND_FOREIGN, "an MP3 sound", to_wav}},
    {AT(0, "\x1a\x45\xdf\xa3"), NULL, {KIND_FOREIGN, "a Matroska or WebM file", through_ffmpeg}},
    {AT(0, "version https://git-lfs"),
     NULL,
     {KIND_FOREIGN, "a Git LFS pointer", "fetch the real file with 'git lfs pull'"}},
    {AT(0, "PK\3\4"),
     ".npy",
     {KIND_FOREIGN, "a NumPy .npz archive", "unzip it, or save each array with numpy.save"}},
    {AT(0, "PK\3\4"), "/data", {KIND_FOREIGN, "a PyTorch .pt file", from_torch}},
    {AT(0, "PK\3\4"), NULL, {KIND_FOREIGN, "a zip archive, as .pt and .npz files are", NULL}},
    {AT(0, "\x80\x02\x8a\x0a"), NULL, {KIND_FOREIGN, "a PyTorch .pt file", from_torch}},
    {AT(0, "\x80\x04\x95"), NULL, {KIND_FOREIGN, "a Python pickle", from_torch}},
    {AT(0, "\x1f\x8b\x08"), NULL, {KIND_FOREIGN, "a gzip archive", "unpack it"}},
    {AT(4, "\0\0\0\0{\""), NULL, {KIND_FOREIGN, "a safetensors file of weights", NULL}},
    {AT(4, "TFL3"), NULL, {KIND_FOREIGN, "a TensorFlow Lite model", "convert it to ONNX"}},
    {AT(0, "GIF8"), NULL, {KIND_FOREIGN, "a GIF image", NULL}},
    {AT(0, "BM"), NULL, {KIND_FOREIGN, "a BMP image", NULL}},
    {AT(0, "II*\0"), NULL, {KIND_FOREIGN, "a TIFF image", NULL}},
    {AT(0, "MM\0*"), NULL, {KIND_FOREIGN, "a TIFF image", NULL}},
    {AT(4, "ftyphei"), NULL, {KIND_FOREIGN, "a HEIC image", NULL}},
    {AT(4, "ftypavif"), NULL, {KIND_FOREIGN, "an AVIF image", NULL}},
    {AT(4, "ftyp"), NULL, {KIND_FOREIGN, "an MP4 or QuickTime file", through_ffmpeg}},
    {AT(0, "<!"), "html", {KIND_FOREIGN, "a web page", "download the file itself"}},
    {AT(0, "{"), NULL, {KIND_JSON, "JSON text", NULL}},
    {AT(0, "\x08"), NULL, {KIND_ONNX, "an ONNX model", NULL}},
};

static bool contains(const unsigned char *bytes, size_t size, const char *text) {
    for (size_t at = 0; at < SNIFF_BYTES && at + strlen(text) <= size; at++) {
        if (memcmp(bytes + at, text, strlen(text)) == 0)
            return true;
    }
    return false;
}

file_type sniff(const unsigned char *bytes, size_t size) {
    for (const signature *known = signatures; known < signatures + COUNT_OF(signatures); known++) {
        if (size >= known->offset + known->size &&
            memcmp(bytes + known->offset, known->bytes, known->size) == 0 &&
            (!known->within || contains(bytes, size, known->within)))
            return known->type;
    }
    return (file_type){KIND_UNKNOWN, size ? "a file of an unknown kind" : "an empty file", NULL};
}

file_kind kind_of_name(const char *path) {
    static const struct {
        const char *ending;
        file_kind kind;
    } known[] = {{".npy", KIND_NPY},   {".png", KIND_PNG},   {".jpg", KIND_JPEG},
                 {".jpeg", KIND_JPEG}, {".webp", KIND_WEBP}, {".wav", KIND_WAV},
                 {".y4m", KIND_Y4M}};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (text_ends_with(path, known[i].ending))
            return known[i].kind;
    }
    return KIND_UNKNOWN;
}

bool sniff_refuse(const file_type *type, const char *wanted, graft_error *error) {
    return error_set(error, "this is %s, not %s%s%s", type->name, wanted, type->advice ? "; " : "",
                     type->advice ? type->advice : "");
}
