/* From a file to protobuf-c's structs. That library recurses without a limit, gives no reason when
 * it fails, and copies every weight. So it gets a copy of the file whose framing has been checked,
 * and which has a stub in place of each large tensor's data. */
#include "reader.h"

#include <inttypes.h>
#include <string.h>

/* A subgraph lies three messages below the graph around it. */
enum { DEEPEST = 4 * DEEPEST_BODY, MOST_FIELDS = 1 << 24 };
enum { WINDOW_BYTES = 16 << 10, STUBBED_BYTES = 4 << 10 };

struct copier {
    const struct file *file;
    int64_t at, fields;
    uint8_t *to; /* The copy is never longer than the file. */
    int64_t window_start, window_end;
    uint8_t window[WINDOW_BYTES];
};

static _Noreturn void damaged(const struct copier *c, const char *how)
{
    refuse("it is damaged, or no ONNX file: %s at byte %" PRId64, how, c->at);
}

static void need_bytes(const struct copier *c, int64_t end, uint64_t count)
{
    if (count <= (uint64_t)(end - c->at))
        return;
    if (end != c->file->bytes)
        damaged(c, "a field runs past the end of its message");
    refuse("it is truncated, or no ONNX file: byte %" PRId64 " starts a field of %" PRIu64
           " bytes, but the file has only %" PRId64,
           c->at, count, end);
}

static uint8_t copy_byte(struct copier *c)
{
    if (c->at >= c->window_end) {
        c->window_start = c->at;
        c->window_end =
            c->file->bytes - c->at < WINDOW_BYTES ? c->file->bytes : c->at + WINDOW_BYTES;
        must(file_read(c->file, c->at, c->window, (size_t)(c->window_end - c->at)));
    }
    return *c->to++ = c->window[c->at++ - c->window_start];
}

static void copy_bytes(struct copier *c, int64_t count)
{
    if (c->at + count <= c->window_end)
        memcpy(c->to, c->window + (c->at - c->window_start), (size_t)count);
    else
        must(file_read(c->file, c->at, c->to, (size_t)count));
    c->at += count;
    c->to += count;
}

static uint64_t copy_varint(struct copier *c, int64_t end)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        need_bytes(c, end, 1);
        const uint8_t byte = copy_byte(c);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    damaged(c, "a number has no end");
}

/* A varint may be padded, so a smaller one fits the same bytes. */
static void rewrite_varint(uint8_t *begin, const uint8_t *end, ptrdiff_t value)
{
    for (; begin < end; begin++, value >>= 7)
        *begin = (uint8_t)((value & 0x7f) | (begin + 1 < end ? 0x80 : 0));
}

static uint64_t copy_length(struct copier *c, int64_t end, uint64_t tag)
{
    switch (tag >> 3 ? tag & 7 : 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        copy_varint(c, end);
        return 0;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        return 8;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        return 4;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        return copy_varint(c, end);
    default:
        damaged(c, "a field has no valid tag");
    }
}

static void write_stub(struct copier *c, uint8_t *length_field, int64_t length)
{
    rewrite_varint(length_field, c->to, sizeof(struct stub));
    c->to = mempcpy(c->to, &(struct stub){STUB_MARK, c->at, length}, sizeof(struct stub));
    c->at += length;
}

static void copy_message(struct copier *c, int64_t end, const ProtobufCMessageDescriptor *type,
                         int depth)
{
    if (depth > DEEPEST)
        decline("its messages are nested over %d deep", DEEPEST);
    for (uint64_t seen = 0; c->at < end;) {
        if (++c->fields > MOST_FIELDS)
            decline("it has over %d fields", MOST_FIELDS);
        const uint64_t tag = copy_varint(c, end);
        uint8_t *length_field = c->to;
        const uint64_t length = copy_length(c, end, tag);
        need_bytes(c, end, length);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
        const uint64_t bit = field ? UINT64_C(1) << (field - type->fields) % 64 : 0;
        const bool is_tensor = field && type == &onnx__tensor_proto__descriptor;
        uint8_t *start = c->to;
        if (is_tensor && length >= STUBBED_BYTES && strcmp(field->name, "raw_data") == 0) {
            write_stub(c, length_field, (int64_t)length);
        } else if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE) {
            copy_bytes(c, (int64_t)length);
        } else if (field->label != PROTOBUF_C_LABEL_REPEATED && seen & bit) {
            damaged(c, "a field is repeated"); /* Merging them would take quadratic time. */
        } else {
            copy_message(c, c->at + (int64_t)length, field->descriptor, depth + 1);
            rewrite_varint(length_field, start, c->to - start);
        }
        seen |= bit;
    }
}

struct parsing {
    struct scope *scope, temp;
    const struct file *file;
    const ProtobufCMessageDescriptor *type;
    const ProtobufCMessage *result;
    bool starved;
};

static void *allocate(void *arg, size_t bytes)
{
    struct parsing *p = arg;
    void *memory = arena_take(scope_arena(p->scope), bytes, _Alignof(max_align_t));
    p->starved |= !memory;
    return memory;
}

static void leave_to_scope(void *arg, void *memory)
{
    (void)arg, (void)memory;
}

static void parse(void *arg)
{
    struct parsing *p = arg;
    const int64_t bytes = p->file->bytes;
    if (bytes == 0)
        refuse("it is empty");
    if (bytes > INT32_MAX)
        refuse("it has %" PRId64
               " bytes, but a protobuf ends at 2 GB; save the weights as external "
               "data",
               bytes);
    uint8_t *copy = scope_block(&p->temp, (size_t)bytes);
    struct copier copier = {p->file, .to = copy};
    copy_message(&copier, bytes, p->type, 0);
    p->result =
        protobuf_c_message_unpack(p->type, &(ProtobufCAllocator){allocate, leave_to_scope, p},
                                  (size_t)(copier.to - copy), copy);
    if (p->starved)
        give_up(OPD_OUT_OF_MEMORY);
    if (!p->result)
        refuse("it is damaged, or no ONNX file: a field has the wrong type");
}

/* For a file that did not parse: models are published in other formats too. */
static void refuse_other_formats(const struct file *file)
{
    static const struct {
        size_t at, length;
        const char *mark, *name;
    } formats[] = {
        {4, 4, "ORTM", "in ONNX Runtime's .ort format: use the .onnx file that it was made from"},
        {4, 4, "TFL3", "a TensorFlow Lite model: convert it to ONNX"},
        {0, 4, "GGUF", "a GGUF model: export the original to ONNX"},
        {0, 4, "\x89HDF", "an HDF5 file, as Keras saves: convert it to ONNX"},
        {4, 6, "\0\0\0\0{\"", "a safetensors file, which has weights but no graph"},
        {0, 4, "PK\3\4", "a zip archive, as PyTorch saves: unpack it, or export the model to ONNX"},
        {0, 3, "\x1f\x8b\b", "compressed with gzip: unpack it"}};
    char start[10];
    if (file->bytes < (int64_t)sizeof start || file_read(file, 0, start, sizeof start) != OPD_OK)
        return;
    for (size_t i = 0; i < COUNT(formats); i++)
        if (memcmp(start + formats[i].at, formats[i].mark, formats[i].length) == 0)
            refuse("it is no ONNX file, but %s", formats[i].name);
}

const ProtobufCMessage *read_message_file(struct scope *scope, const struct file *file,
                                          const ProtobufCMessageDescriptor *type)
{
    struct parsing parsing = {scope, {.context = scope->context}, file, .type = type};
    const opd_status status = attempt(parse, &parsing);
    scope_release(&parsing.temp);
    if (status == OPD_INVALID_ARGUMENT)
        refuse_other_formats(file);
    must(status);
    return parsing.result;
}
