/* From a file to protobuf-c's structs. That library recurses without a limit and gives no reason
 * when it fails, so the file's framing is checked first. */
#include "source.h"

#include <inttypes.h>

enum { DEEPEST = 64, MOST_FIELDS = 1 << 24 };

struct reader {
    const uint8_t *start, *at, *end;
    int64_t fields;
};

static _Noreturn void damaged(const struct reader *r, const char *how)
{
    refuse("it is damaged, or no ONNX file: %s at byte %td", how, r->at - r->start);
}

static void need_bytes(const struct reader *r, const uint8_t *end, uint64_t count)
{
    if (count <= (uint64_t)(end - r->at))
        return;
    if (end != r->end)
        damaged(r, "a field runs past the end of its message");
    refuse("it is truncated, or no ONNX file: byte %td starts a field of %" PRIu64
           " bytes, but the file has only %td",
           r->at - r->start, count, r->end - r->start);
}

static uint64_t read_varint(struct reader *r, const uint8_t *end)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        need_bytes(r, end, 1);
        value |= (uint64_t)(*r->at & 0x7f) << shift;
        if (*r->at++ < 0x80)
            return value;
    }
    damaged(r, "a number has no end");
}

static uint64_t read_length(struct reader *r, const uint8_t *end, uint64_t tag)
{
    switch (tag >> 3 ? tag & 7 : 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        read_varint(r, end);
        return 0;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        return 8;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        return 4;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        return read_varint(r, end);
    default:
        damaged(r, "a field has no valid tag");
    }
}

/* A second copy of a single message would be merged into the first, in quadratic time. */
static void check_message(struct reader *r, const uint8_t *end,
                          const ProtobufCMessageDescriptor *type, int depth)
{
    if (depth > DEEPEST)
        decline("its messages are nested over %d deep", DEEPEST);
    for (uint64_t seen = 0; r->at < end;) {
        if (++r->fields > MOST_FIELDS)
            decline("it has over %d fields", MOST_FIELDS);
        const uint64_t tag = read_varint(r, end), length = read_length(r, end, tag);
        need_bytes(r, end, length);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
        if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE) {
            r->at += length;
            continue;
        }
        const uint64_t bit = UINT64_C(1) << (field - type->fields) % 64;
        if (field->label != PROTOBUF_C_LABEL_REPEATED && seen & bit)
            damaged(r, "a field is repeated");
        seen |= bit;
        check_message(r, r->at + length, field->descriptor, depth + 1);
    }
}

struct parsing {
    struct scope *scope, temp;
    const char *path;
    const ProtobufCMessageDescriptor *type;
    const ProtobufCMessage *result;
    bool starved;
};

static void *allocate(void *arg, size_t bytes)
{
    struct parsing *p = arg;
    void *memory = scope_try(p->scope, bytes);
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
    const struct file file = file_open(&p->temp, p->path, "it");
    if (file.bytes == 0)
        refuse("it is empty");
    if (file.bytes > INT32_MAX)
        refuse("it has %" PRId64 " bytes, but a protobuf ends at 2 GB; save the weights as external "
               "data",
               file.bytes);
    uint8_t *bytes = scope_block(&p->temp, (size_t)file.bytes);
    file_read(&file, 0, bytes, (size_t)file.bytes);
    struct reader reader = {bytes, bytes, bytes + file.bytes, 0};
    check_message(&reader, reader.end, p->type, 0);
    p->result = protobuf_c_message_unpack(p->type, &(ProtobufCAllocator){allocate, leave_to_scope, p},
                                          (size_t)file.bytes, bytes);
    if (p->starved)
        give_up(OPD_OUT_OF_MEMORY);
    if (!p->result)
        refuse("it is damaged, or no ONNX file: a field has the wrong type");
}

const ProtobufCMessage *read_message_file(struct scope *scope, const char *path,
                                          const ProtobufCMessageDescriptor *type)
{
    struct parsing parsing = {scope, {.context = scope->context}, path, .type = type};
    const opd_status status = attempt(parse, &parsing);
    scope_release(&parsing.temp);
    must(status);
    return parsing.result;
}
