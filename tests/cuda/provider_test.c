/* The shared device and `convert`, called as the core calls them, on the emulated driver. */
#include "cuda_common/convert.h"
#include "cuda_common/provider.h"
#include "fixture.h"

#include <graft/ext/device.h>
#include <graft/ext/replay.h>
#include <signal.h>

enum { COUNT = 2 * 37 * 45, BYTES = COUNT * sizeof(float) };

static void *allocate(const graft_host *self, size_t bytes) {
    (void)self;
    return calloc(1, bytes);
}

static void release(const graft_host *self, void *memory) {
    (void)self;
    free(memory);
}

static graft_host host = {.size = sizeof host, .allocate = allocate, .release = release};
static const graft_device_ext *ext;
static const graft_replay_ext *replay;
static graft_reason reason;
static cuda_gpu gpu;
static CUmodule module;
static void *device, *queue, *stream;
static float source[COUNT], result[COUNT];
static graft_buffer first, second;

#define ok(call) ck_assert_msg((call) == GRAFT_OK, "%s", reason.text)
#define says(words) test_assert_contains(reason.text, words)

static graft_buffer on_host(float *values) {
    return (graft_buffer){NULL, values, 0, BYTES};
}

static void open_all(void) {
    void *context = NULL;
    for (int i = 0; i < COUNT; i++)
        source[i] = (float)(i % 2039) - 1000;
    first = second = (graft_buffer){CUDA_DOMAIN, NULL, 0, BYTES};
    ext = cuda_provider_extension(&host, GRAFT_EXT_DEVICE);
    replay = cuda_provider_extension(&host, GRAFT_EXT_REPLAY);
    ok(ext->open(&host, 0, &device, &context, &reason));
    ok(ext->queue_create(device, NULL, &queue, &stream, &reason));
    ok(ext->allocate(device, BYTES, source, &first.handle, &reason));
    ok(ext->allocate(device, BYTES, NULL, &second.handle, &reason));
    ok(cuda_gpu_open(&gpu, 0, &reason));
    ck_assert_ptr_eq(gpu.context, context);
    ok(cuda_module_load(&gpu, cuda_convert_image, &module, &reason));
}

static void close_all(void) {
    cuda_module_unload(&gpu, module);
    cuda_gpu_close(&gpu);
    ext->release(device, first.handle);
    ext->release(device, second.handle);
    ext->queue_destroy(queue);
    ext->close(device);
    assert_device_is_clean();
}

static graft_status download(const graft_buffer *from) {
    graft_buffer to = on_host(result);
    graft_status status = ext->copy(queue, &to, from, &reason);
    return status == GRAFT_OK ? ext->wait(queue, true, &reason) : status;
}

static graft_tensor tensor_of(graft_dtype dtype, graft_layout layout, int channels) {
    return (graft_tensor){
        .dtype = dtype, .rank = 3, .shape = {2, channels, COUNT / 2 / channels}, .layout = layout};
}

static void enqueue_convert(graft_tensor from, graft_tensor to, void *input, void *output) {
    cuda_convert convert;
    ok(cuda_convert_prepare(&gpu, module, &from, &to, &convert, &reason));
    ok(cuda_convert_run(&gpu, &convert, input, output, stream, &reason));
}

START_TEST(copies_pass_through_pinned_memory_while_it_lasts) {
    graft_buffer from = on_host(source), to = on_host(result);
    ok(ext->reserve(queue, (size_t)_i * BYTES, (size_t)_i, &reason));
    emulator_count()->pageable_copies = 0;
    for (int round = 0; round < 2; round++) {
        source[0] = (float)round;
        ok(ext->copy(queue, &second, &from, &reason));
        ok(ext->copy(queue, &first, &second, &reason));
        ok(ext->copy(queue, &to, &first, &reason));
        ok(ext->wait(queue, true, &reason));
        ck_assert_mem_eq(result, source, BYTES);
    }
    ck_assert_int_eq(emulator_count()->pageable_copies, 2L * (2 - _i));
}
END_TEST

START_TEST(polling_does_not_block) {
    graft_buffer to = on_host(result);
    ok(ext->reserve(queue, BYTES, 1, &reason));
    ok(ext->copy(queue, &second, &first, &reason));
    ok(ext->copy(queue, &to, &second, &reason));
    ck_assert_int_eq(ext->wait(queue, false, &reason), GRAFT_PENDING);
    ok(ext->wait(queue, false, &reason));
    ck_assert_mem_eq(result, source, BYTES);
}
END_TEST

START_TEST(convert_changes_layout_and_type) {
    int channels = _i ? 37 : 3, pixels = COUNT / 2 / channels;
    graft_tensor plain = tensor_of(GRAFT_F32, GRAFT_LAYOUT_PLAIN, channels);
    graft_tensor last = tensor_of(GRAFT_F16, GRAFT_LAYOUT_CHANNELS_LAST, channels);
    graft_tensor last_f32 = tensor_of(GRAFT_F32, GRAFT_LAYOUT_CHANNELS_LAST, channels);
    enqueue_convert(plain, last, first.handle, second.handle);
    enqueue_convert(last, last_f32, second.handle, first.handle);
    ok(download(&first));
    for (int i = 0; i < COUNT; i++) {
        int channel = i % channels, pixel = i / channels % pixels, batch = i / channels / pixels;
        ck_assert_float_eq(result[i], source[(batch * channels + channel) * pixels + pixel]);
    }
    enqueue_convert(last, plain, second.handle, first.handle);
    ok(download(&first));
    ck_assert_mem_eq(result, source, BYTES);
    ck_assert_int_eq(emulator_runs_of("convert_tiled"), _i ? 2 : 0);
}
END_TEST

START_TEST(a_recording_runs_only_when_replayed) {
    graft_tensor tensor = tensor_of(GRAFT_F32, GRAFT_LAYOUT_PLAIN, 3);
    cuda_convert convert;
    void *spare = NULL, *spare_stream = NULL, *recording = NULL;
    ok(cuda_convert_prepare(&gpu, module, &tensor, &tensor, &convert, &reason));
    ok(ext->queue_create(device, NULL, &spare, &spare_stream, &reason));
    ok(replay->begin(spare, &reason));
    ok(cuda_convert_run(&gpu, &convert, NULL, NULL, replay->next_step(spare), &reason));
    ok(replay->end(spare, &recording, &reason));
    ext->queue_destroy(spare);
    void *amending = replay->amend(recording, 0);
    ok(cuda_convert_run(&gpu, &convert, first.handle, second.handle, amending, &reason));
    ck_assert_int_eq(cuda_convert_run(&gpu, &convert, NULL, NULL, amending, &reason),
                     GRAFT_KERNEL_FAILED);
    ck_assert_int_eq(emulator_count()->kernels, 0);
    ok(replay->replay(queue, recording, &reason));
    ok(download(&second));
    ck_assert_mem_eq(result, source, BYTES);
    replay->release(device, recording);
}
END_TEST

START_TEST(a_sticky_error_loses_the_device) {
    graft_tensor tensor = tensor_of(GRAFT_F32, GRAFT_LAYOUT_PLAIN, 3);
    void *handle = NULL;
    emulator_setup()->fault_at = 1;
    enqueue_convert(tensor, tensor, first.handle, second.handle);
    ck_assert_int_eq(ext->wait(queue, _i, &reason), GRAFT_DEVICE_LOST);
    says("CUDA_ERROR_ILLEGAL_ADDRESS");
    ck_assert_int_eq(ext->allocate(device, 1, NULL, &handle, &reason), GRAFT_DEVICE_LOST);
}
END_TEST

START_TEST(a_full_device_still_works) {
    void *handle = NULL;
    ck_assert_int_eq(ext->allocate(device, SIZE_MAX / 2, NULL, &handle, &reason),
                     GRAFT_OUT_OF_MEMORY);
    ok(download(&first));
}
END_TEST

START_TEST(oversized_launches_are_refused) {
    static const struct {
        cuda_launch launch;
        const char *words;
    } cases[] = {{{.grid = {(int64_t)1 << 31}, .threads = 32}, "2147483648 blocks along x"},
                 {{.grid = {1, 65536}, .threads = 32}, "65536 blocks along y"},
                 {{.grid = {1, 1, 65536}, .threads = 32}, "65536 blocks along z"},
                 {{.threads = 512}, "512 threads"},
                 {{.threads = 2048}, "registers"},
                 {{.threads = 32, .shared_bytes = 232449}, "232449 bytes of shared memory"}};
    cuda_launch launch = cases[_i].launch;
    launch.name = "convert_direct";
    ck_assert_int_eq(cuda_launch_prepare(&gpu, module, &launch, &reason), GRAFT_UNSUPPORTED);
    says(cases[_i].words);
}
END_TEST

START_TEST(huge_tensors_are_refused) {
    graft_tensor tensor = {.dtype = GRAFT_F16, .rank = 2, .shape = {65536, 32768}};
    cuda_convert convert;
    ck_assert_int_eq(cuda_convert_prepare(&gpu, module, &tensor, &tensor, &convert, &reason),
                     GRAFT_UNSUPPORTED);
    says("2147483648 elements");
}
END_TEST

START_TEST(the_hosts_stream_and_context_are_kept) {
    cuda_gpu other;
    CUstream foreign = NULL;
    CUcontext current = NULL;
    void *borrowed = NULL, *native = NULL;
    emulator_setup()->devices = 2;
    ok(cuda_gpu_open(&other, 1, &reason));
    CUstreamCaptureMode mode;
    ok(cuda_enter(&other, &mode, &reason));
    ck_assert_int_eq(cuStreamCreate(&foreign, 0), CUDA_SUCCESS);
    ck_assert_int_eq(ext->queue_create(device, foreign, &borrowed, &native, &reason),
                     GRAFT_UNSUPPORTED);
    says("the host's stream");
    ok(ext->queue_create(device, stream, &borrowed, &native, &reason));
    ck_assert_ptr_eq(native, stream);
    ext->queue_destroy(borrowed);
    ok(download(&first));
    ck_assert_int_eq(cuCtxGetCurrent(&current), CUDA_SUCCESS);
    ck_assert_ptr_eq(current, other.context);
    ck_assert_int_eq(cuStreamDestroy(foreign), CUDA_SUCCESS);
    ok(cuda_leave(&other, mode, GRAFT_OK, &reason));
    cuda_gpu_close(&other);
}
END_TEST

START_TEST(an_unusable_gpu_gives_its_reason) {
    static const struct {
        int devices, capability, version;
        uint32_t index;
        const char *words;
    } cases[] = {{0, 90, CUDA_VERSION, 0, "finds no GPU"},
                 {2, 90, CUDA_VERSION, 2, "no GPU 2: the NVIDIA driver finds 2"},
                 {1, 61, CUDA_VERSION, 0, ") is older than sm_75"},
                 {1, 90, 11040, 0,
                  CUDA_VERSION < 13000
                      ? "needs driver 525 or later (CUDA 12), and this one has CUDA 11.4"
                      : "needs driver 580 or later (CUDA 13), and this one has CUDA 11.4"}};
    void *another = NULL, *context = NULL;
    emulator_setup()->devices = cases[_i].devices;
    emulator_setup()->capability = cases[_i].capability;
    emulator_setup()->driver_version = cases[_i].version;
    ck_assert_int_eq(ext->open(&host, cases[_i].index, &another, &context, &reason),
                     GRAFT_UNSUPPORTED);
    says(cases[_i].words);
    emulator_setup()->devices = 1;
    ck_assert_int_eq(cuInit(0), CUDA_SUCCESS);
}
END_TEST

START_TEST(division_is_exact) {
    static const uint32_t values[] = {1, 2, 3, 7, 641, 65535, 65536, 1000003, 1U << 30, INT32_MAX};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        fast_divisor divisor = fast_divisor_of(values[i]);
        uint32_t last = INT32_MAX / values[i] * values[i];
        uint32_t numbers[] = {0, values[i] - 1, values[i], last - 1, last, INT32_MAX};
        for (size_t j = 0; j < sizeof numbers / sizeof *numbers; j++) {
            uint32_t high = (uint32_t)((uint64_t)numbers[j] * divisor.multiplier >> 32);
            ck_assert_uint_eq((high + numbers[j]) >> divisor.shift, numbers[j] / values[i]);
        }
    }
}
END_TEST

START_TEST(the_emulator_catches_flawed_kernels) {
    static const char *const names[] = {"lacks_a_barrier", "waits_too_late", "is_misaligned",
                                        "skips_a_barrier"};
    enum { THREADS = 64, FIRST_FAULT = 2 };
    cuda_launch launch = {
        .name = names[_i], .threads = THREADS, .shared_bytes = sizeof(float[THREADS])};
    void *arguments[] = {first.handle, second.handle};
    ok(cuda_launch_prepare(&gpu, module, &launch, &reason));
    ok(cuda_launch_run(&gpu, &launch, (void *)arguments, stream, &reason));
    ck_assert_int_eq(download(&second), _i < FIRST_FAULT ? GRAFT_OK : GRAFT_DEVICE_LOST);
    if (_i < FIRST_FAULT)
        ck_assert_float_nan(result[0]);
    else
        emulator_count()->violations--;
}
END_TEST

START_TEST(the_host_cannot_read_device_memory) {
    ck_assert(signal(SIGSEGV, SIG_DFL) != SIG_ERR);
    result[0] = *(volatile float *)first.handle;
}
END_TEST

static void add(TCase *tests) {
    tcase_add_checked_fixture(tests, open_all, close_all);
    tcase_add_loop_test(tests, copies_pass_through_pinned_memory_while_it_lasts, 0, 3);
    tcase_add_test(tests, polling_does_not_block);
    tcase_add_loop_test(tests, convert_changes_layout_and_type, 0, 2);
    tcase_add_test(tests, a_recording_runs_only_when_replayed);
    tcase_add_loop_test(tests, a_sticky_error_loses_the_device, 0, 2);
    tcase_add_test(tests, a_full_device_still_works);
    tcase_add_loop_test(tests, oversized_launches_are_refused, 0, 6);
    tcase_add_test(tests, huge_tensors_are_refused);
    tcase_add_test(tests, the_hosts_stream_and_context_are_kept);
    tcase_add_loop_test(tests, an_unusable_gpu_gives_its_reason, 0, 4);
    tcase_add_test(tests, division_is_exact);
    tcase_add_loop_test(tests, the_emulator_catches_flawed_kernels, 0, 4);
    tcase_add_test_raise_signal(tests, the_host_cannot_read_device_memory, SIGSEGV);
}

int main(void) {
    return test_main("cuda provider", add);
}
