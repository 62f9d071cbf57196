/* The instructions as the PTX manual describes them. In its fragment layouts, a lane's "group" is
 * lane / 4, and its place in the group is lane % 4. */
#include "twins.hpp"

using namespace emulator;

namespace {

constexpr size_t CHUNK = 16;

void require_sm80() {
    if (!is_sm80_or_later())
        fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "this instruction needs sm_80");
}

void require_shared_chunk(const void *address) {
    require_alignment(address, CHUNK);
    if (!in_block_memory(address, CHUNK))
        fault(CUDA_ERROR_ILLEGAL_ADDRESS, "an address is outside shared memory");
}

struct Shuffle {
    uint32_t value, result, lanes;
};

void shuffle(void *const *lanes) {
    for (unsigned lane = 0; lane < WARP; lane++) {
        auto *own = static_cast<Shuffle *>(lanes[lane]);
        own->result = static_cast<Shuffle *>(lanes[(lane ^ own->lanes) % WARP])->value;
    }
}

struct MatrixLoad {
    uint32_t *to;
    const char *row;
};

/* Register i of a lane gets two neighbouring halves of matrix i, from the row of its group. */
void load_matrices(void *const *lanes) {
    for (size_t lane = 0; lane < WARP; lane++)
        for (size_t matrix = 0; matrix < 4; matrix++) {
            const char *row = static_cast<MatrixLoad *>(lanes[8 * matrix + lane / 4])->row;
            memcpy(&static_cast<MatrixLoad *>(lanes[lane])->to[matrix], row + 4 * (lane % 4), 4);
        }
}

/* Transposed, they come from the column of its group, in two neighbouring rows. */
void load_transposed_matrices(void *const *lanes) {
    for (size_t lane = 0; lane < WARP; lane++)
        for (size_t matrix = 0; matrix < 4; matrix++) {
            uint16_t pair[2];
            for (size_t i = 0; i < 2; i++) {
                const char *row =
                    static_cast<MatrixLoad *>(lanes[8 * matrix + 2 * (lane % 4) + i])->row;
                memcpy(&pair[i], row + 2 * (lane / 4), 2);
            }
            memcpy(&static_cast<MatrixLoad *>(lanes[lane])->to[matrix], pair, 4);
        }
}

struct Product {
    float *sums;
    uint32_t a[4], b[2];
};

/* The lower half of a register holds the element with the lower index. */
float element(uint32_t pair, int which) {
    static const std::vector<float> table = [] {
        std::vector<float> values(UINT16_MAX + 1);
        for (size_t bits = 0; bits < values.size(); bits++)
            values[bits] = graft_f16_to_f32(static_cast<uint16_t>(bits));
        return values;
    }();
    return table[pair >> (16 * which) & UINT16_MAX];
}

/* A is 16 x K, B is K x 8. With `column` = 2 * place, and each register holding that and the next:
 *   A: registers 0 to 3 are at (group, column), (group + 8, column), (group, column + 8) and
 *      (group + 8, column + 8); K = 8 has the first two.
 *   B: registers 0 and 1 are at (column, group) and (column + 8, group); K = 8 has the first.
 *   Sums: (group, column), (group, column + 1), (group + 8, column), (group + 8, column + 1). */
template <int K>
__attribute__((no_sanitize("address", "undefined"))) void multiply(void *const *lanes) {
    float a[16][K], b[K][8], sums[16][8] = {};
    for (unsigned lane = 0; lane < WARP; lane++) {
        const auto *own = static_cast<const Product *>(lanes[lane]);
        unsigned group = lane / 4, column = 2 * (lane % 4);
        for (int i = 0; i < K / 2; i++)
            a[group + 8 * (i / 2 % 2)][column + i % 2 + 8 * (i / 4)] =
                element(own->a[i / 2], i % 2);
        for (int i = 0; i < K / 4; i++)
            b[column + i % 2 + 8 * (i / 2)][group] = element(own->b[i / 2], i % 2);
    }
    for (int row = 0; row < 16; row++)
        for (int k = 0; k < K; k++)
            for (int column = 0; column < 8; column++)
                sums[row][column] += a[row][k] * b[k][column];
    for (unsigned lane = 0; lane < WARP; lane++)
        for (unsigned i = 0; i < 4; i++)
            static_cast<Product *>(lanes[lane])->sums[i] +=
                sums[lane / 4 + 8 * (i / 2)][2 * (lane % 4) + i % 2];
}

} // namespace

uint32_t __shfl_xor_sync(unsigned mask, uint32_t value, uint32_t lanes) {
    if (mask != UINT32_MAX)
        fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "only shuffles of a whole warp are emulated");
    Shuffle operands = {value, 0, lanes};
    warp_operation(shuffle, &operands);
    return operands.result;
}

/* The copy may land at any time until it is awaited: so the old bytes go at once, and the new ones
 * come as late as they can. */
void cp_async_16(void *to, const void *from, bool valid) {
    require_sm80();
    require_shared_chunk(to);
    require_alignment(from, CHUNK);
    if (!in_block_memory(to, CHUNK))
        return;
    memset(to, UINT8_MAX, CHUNK);
    AsyncCopies &copies = async_copies();
    copies.pending.push_back({to, valid ? from : nullptr, copies.committed});
}

void cp_async_commit() {
    require_sm80();
    async_copies().committed++;
}

void cp_async_wait_group(int pending) {
    require_sm80();
    AsyncCopies &copies = async_copies();
    auto copy = copies.pending.begin();
    for (; copy != copies.pending.end() && copy->group < copies.committed - pending; ++copy)
        if (copy->from)
            memcpy(copy->to, copy->from, CHUNK);
        else
            memset(copy->to, 0, CHUNK);
    copies.pending.erase(copies.pending.begin(), copy);
}

void ldmatrix_x4(uint32_t (&to)[4], const void *row) {
    require_shared_chunk(row);
    MatrixLoad operands = {to, static_cast<const char *>(row)};
    warp_operation(load_matrices, &operands);
}

void ldmatrix_x4_transposed(uint32_t (&to)[4], const void *row) {
    require_shared_chunk(row);
    MatrixLoad operands = {to, static_cast<const char *>(row)};
    warp_operation(load_transposed_matrices, &operands);
}

void mma_m16n8k8(float (&sums)[4], uint32_t a0, uint32_t a1, uint32_t b0) {
    Product operands = {sums, {a0, a1}, {b0}};
    warp_operation(multiply<8>, &operands);
}

void mma_m16n8k16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    require_sm80();
    Product operands = {sums, {a[0], a[1], a[2], a[3]}, {b0, b1}};
    warp_operation(multiply<16>, &operands);
}
