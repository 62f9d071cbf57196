/* The product of two operands whose terms are their outer axis, as those of a plain x and of a
 * transposed convolution's weights are. Both are read as they lie. A row is a pixel of x, and the
 * window's last axis is an image. */
#include "tile.cuh"

template <typename Unit>
DEVICE void load_transposed(const gemm_args &p, const Share &share, char *tiles, uint32_t step) {
    const half *x = static_cast<const half *>(p.data[SLOT_X]),
               *w = static_cast<const half *>(p.data[SLOT_W]);
    uint32_t across = threadIdx.x * (sizeof(Unit) / sizeof(half)) % SQUARE_SIDE;
    fill_tile<Unit, TN_ROWS>(tiles, [&](int, uint32_t line, const void *&from) {
        uint32_t term = step * SQUARE_SIDE + line % SQUARE_SIDE;
        uint32_t row = share.top + line / SQUARE_SIDE * SQUARE_SIDE + across, image = row;
        uint32_t pixel = peel(image, p.axes[WINDOW_AXES - 1].positions);
        from = x + (share.x_start + image * p.window.batch_stride + pixel +
                    term * p.window.channel_stride);
        return term < share.depth && row < p.rows;
    });
    static_assert(+TN_COLUMNS == SQUARE_SIDE, "w's tile is one square");
    fill_tile<Unit, TN_COLUMNS>(
        tiles + TN_ROWS * GEMM_LINE_BYTES, [&](int, uint32_t line, const void *&from) {
            uint32_t term = step * SQUARE_SIDE + line, column = share.left + across;
            from = w + (share.w_start + column + term * p.w.in);
            return term < share.depth && column < p.columns;
        });
}

KERNEL(gemm_f16_tn, gemm_args, GEMM_THREADS, 3) {
    Share share = share_of(p, TN_ROWS, TN_COLUMNS);
    bool chunks = is_chunk_aligned(p.data[SLOT_X]) && is_chunk_aligned(p.data[SLOT_W]);
    TileProduct<half, TN_ROWS, TN_COLUMNS> product;
    run_steps<TN_ROWS, TN_COLUMNS>(
        p, static_cast<int>((share.depth + SQUARE_SIDE - 1) / SQUARE_SIDE),
        [&](char *tiles, int step) {
            if (chunks)
                load_transposed<Chunk>(p, share, tiles, step);
            else
                load_transposed<half>(p, share, tiles, step);
        },
        [&](const char *tiles) { product.add<true>(tiles, tiles + TN_ROWS * GEMM_LINE_BYTES); });
    uint32_t row = share.top + threadIdx.x;
    finish_tile(p, share, product, row < p.rows ? row : NO_ROW);
}
