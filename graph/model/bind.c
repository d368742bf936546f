#include "ir.h"

#include <stdio.h>
#include <string.h>

const opd_op_info *find_op(const opd_context *context, const char *name)
{
    const opd_op_info *const *info = opd_context_describe(context)->ops;
    while (*info && strcmp((*info)->name, name) != 0)
        info++;
    return *info;
}

const opd_op_info *op_of(const opd_context *context, const struct node *node)
{
    const opd_op_info *info = find_op(context, node->op);
    /* The importers and the passes mean the standard operator, even if a plugin has its name. */
    return node->foreign || !info->replaces ? info : info->replaces;
}

struct text input_slot(const opd_op_info *info, int index)
{
    int i = 0;
    while (i < index && info->inputs[i] && !(info->inputs[i]->flags & OPD_SLOT_REPEATED))
        i++;
    if (!info->inputs[i])
        refuse("%s has only %d inputs", info->name, i);
    struct text text;
    if (info->inputs[i]->flags & OPD_SLOT_REPEATED)
        snprintf(text.chars, sizeof text.chars, "%s%d", info->inputs[i]->name, index - i);
    else
        *stpncpy(text.chars, info->inputs[i]->name, sizeof text.chars - 1) = '\0';
    return text;
}

void bind_node(opd_op *op, const opd_op_info *info, const struct node *node)
{
    for (const struct attr *attr = node->attrs; attr; attr = attr->next)
        must(attr->text   ? opd_op_set(op, attr->name, attr->text)
             : attr->ints ? opd_op_set_ints(op, attr->name, attr->count, attr->ints)
                          : opd_op_set_floats(op, attr->name, attr->count, attr->floats));
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        const opd_desc desc = desc_of(node->inputs[i]);
        must(opd_op_set_tensor(op, input_slot(info, i).chars, &desc));
    }
}

ptrdiff_t concat_piece(opd_desc *piece, const opd_desc *whole, int axis, int64_t start)
{
    struct remap remap = remap_identity();
    remap.start[axis] = start;
    *piece = shape_compact(piece, OPD_ROW_MAJOR);
    return view_remap(piece, whole, &remap);
}
