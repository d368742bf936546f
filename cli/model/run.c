/* opdock run, for a model. */
#include "../cli.h"
#include "../tensors/results.h"
#include "loaded_model.h"

static const struct tensor *first_asked_for(const struct loaded_model *loaded)
{
    const struct loaded_tensor *output = loaded->outputs;
    while (!output->slot)
        output++;
    return &output->tensor;
}

void model_run(opd_context *context, const struct args *args)
{
    struct loaded_model loaded = loaded_model_create(context, args, NEEDS_FILES);
    const bool classifies = args->top || args->labels;
    struct classes classes = {0};
    if (classifies)
        classes = classes_read(args, &first_asked_for(&loaded)->desc);
    results_open(loaded.outputs, loaded.output_count);
    if (!loaded.session)
        loaded_model_run(&loaded, NULL, NULL);
    results_save(loaded.outputs, loaded.output_count);

    json_t *json = NULL;
    if (args->json)
        json = json_pack("{so}", "outputs", json_results(loaded.outputs, loaded.output_count));
    else if (!classifies)
        results_print(loaded.outputs, loaded.output_count);
    if (classifies)
        classes_print(&classes, first_asked_for(&loaded), json);
    if (args->compare)
        compare_with_f32(&loaded, args, json);
    if (json)
        json_print(json, stdout);
    classes_free(&classes);
    loaded_model_destroy(&loaded);
}
