/* Convolution in f16 with few input channels. A block takes a box of output pixels, and copies the
 * inputs that they reach, their halo tile, to shared memory once. Every tap then reads that tile at
 * another offset. Weights go from the cache straight to registers. */
#include "tile.cuh"

/* A term here is one chunk of channels at one tap. The first offset counts bytes of the tile. */
struct alignas(HALO_TERM_BYTES) HaloTerm {
    int32_t x_offset;
    uint32_t w_offset;
};

/* The first `count` channels, and then zeros. */
DEVICE Chunk gather_chunk(const half *from, uint32_t stride, uint32_t count) {
    Chunk chunk = {};
    EACH_CHANNEL(i)
    chunk.words[i / 2] |= (i < count ? uint32_t{from[i * stride].bits} : 0) << (i % 2 * 16);
    return chunk;
}

/* `corner` is the box's first position along each axis. */
DEVICE void fill_halo(const halo_args &p, const Share &share, uint32_t image,
                      const uint32_t (&corner)[WINDOW_AXES], char *tile) {
    const window_args &window = p.gemm.window;
    const half *x = static_cast<const half *>(p.gemm.data[SLOT_X]);
    uint32_t x_start = share.x_start + image * window.batch_stride;
    bool chunks = p.gemm.chunks && is_chunk_aligned(x);
    int origin[WINDOW_AXES];
#pragma unroll
    for (int i = 0; i < WINDOW_AXES; i++)
        origin[i] =
            taps_of(window.axes[i], window.transposed, output_at(p.gemm, share, i, corner[i]))
                .input -
            p.axes[i].back;
#pragma unroll 1
    for (uint32_t index = threadIdx.x; index < p.tile_chunks; index += GEMM_THREADS) {
        uint32_t pixel = index, chunk = peel(pixel, p.gemm.inputs);
        uint32_t offset = x_start + chunk * OCTET * window.channel_stride;
        char *to = tile + pixel * p.pixel_bytes + chunk * CHUNK_BYTES;
        bool inside = true;
#pragma unroll
        for (int i = WINDOW_AXES - 1; i >= 0; i--) {
            int input =
                origin[i] + static_cast<int>(i == 0 ? pixel : peel(pixel, p.axes[i].extent));
            inside = inside && is_inside(window.axes[i], input);
            offset += input * window.axes[i].x_stride;
        }
        if (chunks && is_sm80_or_later())
            cp_async_16(to, x + offset, inside);
        else if (chunks)
            store_as(to, inside ? load_as<Chunk>(x + offset) : Chunk{});
        else
            store_as(to, gather_chunk(x + offset, window.channel_stride,
                                      inside ? p.channels - chunk * OCTET : 0));
    }
}

/* Where a pixel of the box has its first tap in the tile. */
DEVICE uint32_t halo_offset(const halo_args &p, uint32_t pixel) {
    uint32_t offset = 0;
#pragma unroll
    for (int i = WINDOW_AXES - 1; i >= 0; i--)
        offset += peel(pixel, p.axes[i].box) * p.axes[i].position_bytes;
    return p.first_tap_bytes + offset;
}

/* Takes two terms at a time, and asks for their weights a turn early. */
template <int Columns>
DEVICE void sum_halo(const halo_args &p, const Share &share, const HaloTerm *terms,
                     const char *tile, TileProduct<half, HALO_ROWS, Columns> &product) {
    using Product = TileProduct<half, HALO_ROWS, Columns>;
    struct Fragments {
        uint32_t at[Product::ACROSS];
    };
    uint32_t lane = threadIdx.x % WARP_THREADS;
    uint32_t w_start = share.w_start + share.left * p.gemm.w.out + 2 * lane;
    /* A term has a chunk for each column, and so a fragment has one word for each lane. */
    auto weights_of = [&](uint32_t term) {
        const half *w =
            static_cast<const half *>(p.gemm.data[SLOT_W]) + (w_start + terms[term].w_offset);
        Fragments fragments;
#pragma unroll
        for (int j = 0; j < Product::ACROSS; j++)
            fragments.at[j] = load_as<uint32_t>(w + j * 2 * WARP_THREADS);
        return fragments;
    };
    const char *rows[Product::DOWN];
#pragma unroll
    for (int i = 0; i < Product::DOWN; i++)
        rows[i] = tile + halo_offset(p, Product::top() + i * 16 + lane % 16);
    Fragments first = weights_of(0), second = weights_of(1);
    uint32_t term = 0, a[4];
#pragma unroll 2
    for (; term + 1 < share.depth; term += 2) {
        Fragments next_first = weights_of(term + 2), next_second = weights_of(term + 3);
        int32_t offset = terms[term + lane / 16].x_offset;
#pragma unroll
        for (int i = 0; i < Product::DOWN; i++) {
            ldmatrix_x4(a, rows[i] + offset);
#pragma unroll
            for (int j = 0; j < Product::ACROSS; j++)
                Product::multiply(product.sums[i][j], a, first.at[j], second.at[j]);
        }
        first = next_first;
        second = next_second;
    }
    if (term == share.depth)
        return;
        /* Zero weights for a term that is not there would turn an infinite input into NaN. */
#pragma unroll
    for (int i = 0; i < Product::DOWN; i++) {
        ldmatrix_x4(a, rows[i] + terms[term].x_offset);
#pragma unroll
        for (int j = 0; j < Product::ACROSS; j++)
            mma_m16n8k8(product.sums[i][j], a[0], a[1], first.at[j]);
    }
}

template <int Columns> DEVICE void halo(const halo_args &p) {
    Share share = share_of(p.gemm, 1, Columns);
    uint32_t image = share.top, pixel = threadIdx.x, corner[WINDOW_AXES], positions[WINDOW_AXES];
#pragma unroll
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        corner[i] = peel(image, p.axes[i].boxes) * p.axes[i].box.value;
        positions[i] = corner[i] + peel(pixel, p.axes[i].box);
    }
    uint32_t y_row = y_row_at(p.gemm, share, image, positions);
    TileProduct<half, HALO_ROWS, Columns> product;
    if (share.depth > 0) {
        HaloTerm *terms = reinterpret_cast<HaloTerm *>(after_notes<HALO_ROWS>());
        char *tile = after_notes<HALO_ROWS>() + p.terms_bytes;
        fill_halo(p, share, image, corner, tile);
#pragma unroll 1
        for (uint32_t i = threadIdx.x; i < share.depth + HALO_SPARE_TERMS; i += GEMM_THREADS) {
            Term term = term_of(p.gemm, share, min(i, share.depth - 1));
            terms[i] = {static_cast<int32_t>(term.x_offset), term.w_offset};
        }
        if (is_sm80_or_later()) {
            cp_async_commit();
            cp_async_wait<0>();
        }
        __syncthreads();
        sum_halo(p, share, terms, tile, product);
    }
    finish_tile(p.gemm, share, product, y_row);
}

#define HALO_KERNEL(name, columns, blocks)                                                         \
    KERNEL(name, halo_args, GEMM_THREADS, blocks) {                                                \
        halo<columns>(p);                                                                          \
    }

HALO_TILES(HALO_KERNEL)
