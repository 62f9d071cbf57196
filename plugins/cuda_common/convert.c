#include "convert.h"

graft_status cuda_convert_prepare(const cuda_gpu *gpu, CUmodule module, const graft_tensor *from,
                                  const graft_tensor *to, cuda_convert *convert,
                                  graft_reason *reason) {
    graft_tensor *input = (graft_tensor *)from;
    graft_status status =
        cuda_check_sizes(&(graft_node){.inputs = &input, .input_count = 1}, reason);
    if (status != GRAFT_OK)
        return status;
    int64_t count = graft_element_count(from), rows = 1, columns = count;
    if (from->rank >= 3 && from->layout != to->layout) {
        int64_t channels = from->shape[1], pixels = count / from->shape[0] / channels;
        rows = from->layout == GRAFT_LAYOUT_PLAIN ? channels : pixels;
        columns = from->layout == GRAFT_LAYOUT_PLAIN ? pixels : channels;
    }
    int64_t row_tiles = cuda_ceil_div(rows, CONVERT_TILE);
    int64_t column_tiles = cuda_ceil_div(columns, CONVERT_TILE);
    convert->args = (convert_args){.from_f16 = from->dtype == GRAFT_F16,
                                   .to_f16 = to->dtype == GRAFT_F16,
                                   .count = (uint32_t)count,
                                   .rows = fast_divisor_of(rows),
                                   .columns = fast_divisor_of(columns),
                                   .row_tiles = fast_divisor_of(row_tiles),
                                   .column_tiles = fast_divisor_of(column_tiles)};
    if (rows >= CONVERT_TILE / 2 && columns >= CONVERT_TILE / 2)
        convert->launch =
            (cuda_launch){.name = "convert_tiled",
                          .grid = {count / (rows * columns) * row_tiles * column_tiles},
                          .threads = CONVERT_THREADS,
                          .shared_bytes = sizeof(float[CONVERT_TILE][CONVERT_TILE + 1])};
    else
        convert->launch = (cuda_launch){
            .name = "convert_direct",
            .grid = {cuda_ceil_div(count, (int64_t)CONVERT_THREADS * CONVERT_PER_THREAD)},
            .threads = CONVERT_THREADS};
    return cuda_launch_prepare(gpu, module, &convert->launch, reason);
}

graft_status cuda_convert_run(const cuda_gpu *gpu, const cuda_convert *convert, const void *from,
                              void *to, void *stream, graft_reason *reason) {
    convert_args args = convert->args;
    args.from = from;
    args.to = to;
    return cuda_launch_run(gpu, &convert->launch, &args, stream, reason);
}
