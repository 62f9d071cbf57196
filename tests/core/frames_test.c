/* Frames as `pixels` nodes: on the core's converter, and on a plugin that takes them itself. */
#include "puppet.h"

enum { GAP = 0x5a }; /* the bytes between rows */

/* ---- A plugin for frames, which fuses a `neg` on either side ---- */

typedef struct frame_kernel {
    const graft_tensor *frame, *image;
    bool to_frame;
    float sign;
    int64_t first_row, end_row;
} frame_kernel;

static struct {
    bool wrong, transposes_frame;
    int partial_runs;
} framer;

static graft_status convert(void *argument, graft_reason *reason) {
    (void)reason;
    const frame_kernel *k = argument;
    uint8_t *frame = mock_address(&k->frame->buffer);
    float *image = mock_address(&k->image->buffer);
    const int64_t *strides = k->image->strides;
    for (int64_t y = k->first_row; y < k->end_row; y++)
        for (int64_t i = 0; i < 4 * k->frame->shape[1]; i++) {
            uint8_t *byte = &frame[y * k->frame->strides[0] + i];
            const int64_t at = i % 4 * strides[1] + y * strides[2] + i / 4 * strides[3];
            if (k->to_frame)
                *byte = i % 4 == 3
                            ? 255
                            : (uint8_t)(k->sign * image[at] * 255 + 0.5F + (float)framer.wrong);
            else if (i % 4 != 3)
                image[at] = k->sign * (float)(*byte + framer.wrong) / 255;
        }
    return GRAFT_OK;
}

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    (void)state;
    const graft_node *first = step->nodes[0];
    const bool to_frame = strcmp(first->op, "pixels") != 0 || graft_attr_int(first, "to_frame");
    const bool fused = step->node_count > 1 && first->outputs[0]->last_use == 1 &&
                       strcmp(first->op, step->nodes[1]->op) != 0;
    if (!fused && strcmp(first->op, "pixels") != 0)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "it negates only beside a frame");
    graft_tensor *from = first->inputs[0], *to = step->nodes[fused]->outputs[0];
    frame_kernel *k = step->kernel = step->allocate(step, sizeof *k);
    if (!k)
        return GRAFT_OUT_OF_MEMORY;
    *k = (frame_kernel){to_frame ? to : from, to_frame ? from : to, to_frame,
                        .sign = fused ? -1 : 1};
    graft_set_layout(to_frame ? from : to, GRAFT_LAYOUT_CHANNELS_LAST);
    if (framer.transposes_frame)
        graft_set_layout(to_frame ? to : from, GRAFT_LAYOUT_CHANNELS_LAST);
    step->claimed = 1 + fused;
    step->part_count = (uint32_t)k->frame->shape[0];
    return GRAFT_OK;
}

static graft_status run(void *kernel, const graft_call *call, graft_reason *reason) {
    frame_kernel *k = kernel;
    k->first_row = call->first_part;
    k->end_row = call->end_part;
    framer.partial_runs += k->end_row - k->first_row < k->frame->shape[0];
    return call->queue ? mock_enqueue(call->queue, convert, k) : convert(k, reason);
}

static void register_framer(graft_runtime *runtime, bool on_device, bool fuses) {
    static const graft_row rows[] = {
        GRAFT_ROW("pixels", GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_U8), 0,
                  GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST),
                  "to_frame format=rgba8 channel_axis=-3 black=0 white=1"),
        GRAFT_ROW("unary", GRAFT_BIT(GRAFT_F32), 0, GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST),
                  "function=neg")};
    puppet.name = "framer";
    puppet.domain = on_device ? "vault" : NULL;
    puppet.flags = fuses ? GRAFT_PLUGIN_FUSES : 0;
    puppet.rows = rows;
    puppet.row_count = TEST_COUNT(rows);
    puppet.prepare = prepare;
    puppet.run = run;
    puppet.extension = mock_device_extension;
    assert_ok(graft_plugin_register(runtime, puppet_entry, &error));
}

/* ---- Running frames through a graph that gives them back ---- */

static graft_executor *bind_frames(const scene *in, graft_pixels input, graft_pixels output,
                                   const graft_executor_options *options) {
    const graft_binding bindings[] = {
        BINDING(.pixels = input, .channel_axis = -3),
        BINDING(.output = true, .pixels = output, .channel_axis = -3)};
    graft_executor_options own = *options;
    own.bindings = bindings;
    own.binding_count = 2;
    own.no_rewrites = true;
    return scene_executor(in, &own);
}

#define THERE_AND_BACK(height, width) "x[1,3," #height "," #width "];a=neg x;y=neg a;"
#define RGBA(in, ...) bind_frames(in, GRAFT_PIXELS_RGBA8, GRAFT_PIXELS_RGBA8, OPTIONS(__VA_ARGS__))

/* Each buffer ends with its last row. Returns how often a split run was polled. */
static int expect_same_frame(graft_executor *executor, size_t input_gap, size_t output_gap,
                             bool split, bool swaps_red) {
    const int64_t *shape = graft_executor_input(executor, 0)->shape;
    const size_t rows = (size_t)shape[2], row = 4 * (size_t)shape[3];
    const size_t in_pitch = row + input_gap, out_pitch = row + output_gap;
    const size_t in_bytes = rows * in_pitch - input_gap, out_bytes = rows * out_pitch - output_gap;
    uint8_t *in = calloc(in_bytes, 1), *out = malloc(out_bytes), *expected = malloc(out_bytes);
    ck_assert(in && out && expected);
    uint64_t random = input_gap;
    for (size_t i = 0; i < in_bytes; i++)
        in[i] = (uint8_t)test_random_int(&random, 0, 254);
    memset(out, GAP, out_bytes);
    memset(expected, GAP, out_bytes);
    for (size_t y = 0; y < rows; y++)
        for (size_t i = 0; i < row; i++)
            expected[y * out_pitch + i] =
                i % 4 == 3 ? 255 : in[y * in_pitch + (swaps_red && i % 2 == 0 ? i ^ 2 : i)];
    const graft_input input = {in, in_bytes, input_gap ? in_pitch : 0, 0};
    const graft_output output = {out, out_bytes, output_gap ? out_pitch : 0, 0};
    assert_ok((split ? graft_submit : graft_run)(executor, &input, 1, &output, 1, &error));
    int polls = 0;
    for (graft_status status = GRAFT_PENDING; split && status != GRAFT_OK; polls++) {
        ck_assert_int_eq(status, GRAFT_PENDING);
        status = graft_poll(executor, 0, NULL);
    }
    ck_assert_int_eq(memcmp(out, expected, out_bytes), 0);
    free(in), free(out), free(expected);
    return polls;
}

/* The pitches change from run to run. */
static void expect_same_frames(graft_executor *executor) {
    static const size_t gaps[][2] = {{0, 0}, {12, 0}, {0, 7}, {8, 8}, {1, 64}, {0, 0}};
    for (int i = 0; i < 2 * TEST_COUNT(gaps); i++)
        expect_same_frame(executor, gaps[i / 2][0], gaps[i / 2][1], i % 2, false);
}

/* The core's own conversion is reported as a copy, with no backend. */
static void expect_frames_on(scene *in, const graft_executor *executor, const char *backend) {
    for (int i = 0; i < 2; i++) {
        const graft_node_info *node = scene_node(in, executor, i ? "y/pixels" : "x/pixels");
        ck_assert_pstr_eq(node->backend, backend);
        ck_assert_int_eq(node->fate, backend ? GRAFT_FATE_RUNS : GRAFT_FATE_COPY);
    }
}

/* ---- The core's converter ---- */

static graft_status negate(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel, (void)reason;
    const graft_tensor *x = call->nodes[0]->inputs[0];
    for (int64_t i = 0; i < graft_element_count(x); i++)
        ((float *)call->nodes[0]->outputs[0]->data)[i] = -((const float *)x->data)[i];
    return GRAFT_OK;
}

START_TEST(frames_work_with_a_third_partys_plugin_alone) {
    graft_runtime *runtime;
    const graft_runtime_options options = {sizeof options, .no_default_plugins = true};
    assert_ok(graft_runtime_create(&options, &runtime, &error));
    scene s = {runtime, .graph = test_node(runtime, "neg", "f32[1,3,5,70]", "")};
    puppet.run = negate;
    assert_ok(graft_plugin_register(runtime, puppet_entry, &error));
    const graft_binding bindings[] = {
        BINDING(.pixels = GRAFT_PIXELS_BGRA8),
        BINDING(.output = true, .pixels = GRAFT_PIXELS_RGBA8, .black = 0, .white = -1)};
    graft_executor *executor =
        scene_executor(&s, OPTIONS(bindings, 2, .backends = _i ? "puppet" : NULL));
    ck_assert(test_ran_on(executor, "y", "puppet"));
    expect_same_frame(executor, 4, 9, false, true);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(the_core_converts_for_any_list_of_backends) {
    static const char *const lists[] = {"mock", "vault", "cpu_simd"};
    scene s = scene_of_text(_i & 1 ? THERE_AND_BACK(1, 1) : THERE_AND_BACK(5, 70));
    graft_executor *executor =
        RGBA(&s, .backends = lists[_i / 4], .verify = _i & 2 ? GRAFT_VERIFY_MEMORY : 0);
    expect_same_frames(executor);
    expect_frames_on(&s, executor, NULL);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(the_core_spreads_a_large_frame_over_polls) {
    graft_runtime *runtime = test_runtime();
    scene s = {runtime, .graph = test_node(runtime, "identity", "f32[1,3,1100,1000]", "")};
    graft_executor *executor = RGBA(&s, .backends = "cpu_ref");
    ck_assert_int_ge(expect_same_frame(executor, 16, 4, true, false), 4);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(an_empty_frame_needs_no_buffer) {
    scene s = scene_of_text(_i ? THERE_AND_BACK(0, 5) : THERE_AND_BACK(5, 0));
    graft_executor *executor = RGBA(&s, .backends = "cpu_ref");
    assert_ok(graft_run(executor, &(graft_input){0}, 1, &(graft_output){0}, 1, &error));
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

/* ---- A plugin's ---- */

START_TEST(a_plugin_takes_frames_itself) {
    const bool on_device = _i & 1, fuses = _i & 2;
    scene s = scene_of_text(_i & 8 ? THERE_AND_BACK(1, 7) : THERE_AND_BACK(5, 7));
    register_framer(s.runtime, on_device, fuses);
    graft_executor *executor =
        RGBA(&s, .backends = "framer,cpu_ref", .verify = _i & 4 ? GRAFT_VERIFY_MEMORY : 0);
    expect_same_frames(executor);
    expect_frames_on(&s, executor, "framer");
    ck_assert(test_ran_on(executor, "a", fuses ? "framer" : "cpu_ref"));
    ck_assert(test_ran_on(executor, "y", fuses ? "framer" : "cpu_ref"));
    ck_assert_int_eq(framer.partial_runs > 0, !on_device && !(_i & 8));
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_device_reserves_a_copy_for_each_row) {
    scene s = scene_of_text(THERE_AND_BACK(5, 7));
    register_framer(s.runtime, true, true);
    graft_executor *executor = RGBA(&s, .backends = "framer");
    expect_same_frame(executor, 4, 4, false, false);
    ck_assert_uint_le(mock.copies, mock.reserved_copies);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(fusing_a_frame_takes_no_node_from_an_earlier_backend) {
    scene s = scene_of_text(THERE_AND_BACK(5, 7));
    register_framer(s.runtime, false, true);
    graft_executor *executor =
        RGBA(&s, .backends = _i ? "absent,keeper,framer,cpu_ref" : "mock,framer,cpu_ref");
    expect_same_frames(executor);
    expect_frames_on(&s, executor, "framer");
    ck_assert(test_ran_on(executor, "a", _i ? "framer" : "mock"));
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_frame_that_the_plugin_may_not_have_falls_to_the_core) {
    enum { OTHER_FORMAT, DENIED, WRONG, TRANSPOSED };
    const int why = _i / 2;
    const graft_pixels format = why == OTHER_FORMAT ? GRAFT_PIXELS_BGRA8 : GRAFT_PIXELS_RGBA8;
    scene s = scene_of_text(THERE_AND_BACK(5, 7));
    register_framer(s.runtime, _i % 2, false);
    framer.wrong = why == WRONG;
    framer.transposes_frame = why == TRANSPOSED;
    graft_executor *executor = bind_frames(
        &s, format, format,
        OPTIONS(.backends = "framer,cpu_ref", .deny = why == DENIED ? "framer:pixels" : NULL,
                .verify = why == WRONG ? GRAFT_VERIFY_RESULTS : 0));
    expect_same_frames(executor);
    expect_frames_on(&s, executor, NULL);
    ck_assert_uint_eq(scene_node(&s, executor, "x/pixels")->refusal_count, 1);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_frame_opens_no_backend_that_has_no_row_for_it) {
    scene s = scene_of_text(THERE_AND_BACK(5, 7));
    graft_executor *executor = RGBA(&s, .backends = "cpu_ref,vault");
    ck_assert_int_eq(mock.devices, 0);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

/* The plugin's row names neither 16 bits nor a mean, so the core must convert. */
START_TEST(frames_have_sixteen_bits_and_a_range_for_each_channel) {
    enum { PIXELS = 70 };
    const bool wide = _i > 0, scaled = _i < 2;
    scene s = scene_of_text(THERE_AND_BACK(1, 70));
    register_framer(s.runtime, false, false);
    graft_binding frame = BINDING(.pixels = wide ? GRAFT_PIXELS_RGBA16 : GRAFT_PIXELS_RGBA8,
                                  .channel_axis = -3, .mean = {scaled * 0.5F, 0, scaled * -1.0F},
                                  .deviation = {scaled * 0.25F, scaled * 2.0F});
    const size_t bytes = PIXELS * 4 * (wide ? 2 : 1);
    uint16_t words[PIXELS * 4], back[PIXELS * 4];
    uint8_t octets[PIXELS * 4];
    float tensor[3][PIXELS];
    for (int i = 0; i < PIXELS * 4; i++)
        octets[i] = (uint8_t)(words[i] = (uint16_t)(i % 4 == 3 ? UINT16_MAX : i * 233));
    const void *in = wide ? (void *)words : octets;
    graft_executor *executor = scene_executor(&s, OPTIONS(&frame, 1, .backends = "framer,cpu_ref"));
    assert_ok(graft_run(executor, &(graft_input){in, bytes, 0, 0}, 1,
                        &(graft_output){tensor, sizeof tensor, 0, 0}, 1, &error));
    graft_executor_destroy(executor);
    for (int i = 0; i < PIXELS * 3; i++) {
        const int channel = i % 3, at = i / 3 * 4 + channel;
        const double value = wide ? words[at] / 65535.0 : octets[at] / 255.0;
        const double wanted[] = {(value - 0.5) * 4, value / 2, value + 1};
        ck_assert_double_eq_tol(tensor[channel][i / 3], scaled ? wanted[channel] : value, 5e-7);
    }
    frame.output = true;
    executor = scene_executor(&s, OPTIONS(&frame, 1, .backends = "framer,cpu_ref"));
    assert_ok(graft_run(executor, &(graft_input){tensor, sizeof tensor, 0, 0}, 1,
                        &(graft_output){back, bytes, 0, 0}, 1, &error));
    ck_assert_mem_eq(back, in, bytes);
    graft_executor_destroy(executor);
    frame.mean[3] = NAN;
    assert_fails(graft_executor_create(s.graph, OPTIONS(&frame, 1), &executor, &error),
                 GRAFT_INVALID, "range is not valid");
    scene_end(&s);
}
END_TEST

/* The values are sRGB's for half of the light, and for a level in its straight part. */
START_TEST(frames_hold_ten_bits_floats_and_linear_light) {
    static const struct {
        graft_pixels pixels;
        bool linear;
        uint16_t frame[8];
        float tensor[3];
    } cases[] = {
        {GRAFT_PIXELS_RGB10A2, false, {0x03ff, 0xd550}, {1, 0, 1 / 3.0F}},
        {GRAFT_PIXELS_RGBA16F, false, {0x4400, 0xb800, 0, 0x3c00}, {4, -0.5F, 0}},
        {GRAFT_PIXELS_RGBA16F, true, {0x3800, 0x1400, 0x3c00, 0x3c00}, {0.735357F, 0.0126172F, 1}},
        {GRAFT_PIXELS_BGRA8, true, {0x3300, 0xffff}, {1, 0.484529F, 0}},
        {GRAFT_PIXELS_RGBA32F, false, {0, 0x4080, 0, 0xbf00, 0, 0, 0, 0x3f80}, {4, -0.5F, 0}}};
    scene s = scene_of_text(THERE_AND_BACK(1, 1));
    graft_binding frame =
        BINDING(.pixels = cases[_i].pixels, .linear = cases[_i].linear, .channel_axis = -3);
    float tensor[3];
    uint16_t back[8] = {0};
    graft_executor *executor = scene_executor(&s, OPTIONS(&frame, 1, .backends = "cpu_ref"));
    assert_ok(graft_run(executor, &(graft_input){cases[_i].frame, sizeof back, 0, 0}, 1,
                        &(graft_output){tensor, sizeof tensor, 0, 0}, 1, &error));
    graft_executor_destroy(executor);
    for (int i = 0; i < 3; i++)
        ck_assert_float_eq_tol(tensor[i], cases[_i].tensor[i], 1e-6F);
    frame.output = true;
    executor = scene_executor(&s, OPTIONS(&frame, 1, .backends = "cpu_ref"));
    assert_ok(graft_run(executor, &(graft_input){tensor, sizeof tensor, 0, 0}, 1,
                        &(graft_output){back, sizeof back, 0, 0}, 1, &error));
    ck_assert_mem_eq(back, cases[_i].frame, sizeof back);
    graft_executor_destroy(executor);
    frame.pixels = GRAFT_PIXELS_R32F;
    assert_fails(graft_executor_create(s.graph, OPTIONS(&frame, 1), &executor, &error),
                 GRAFT_INVALID, "one channel");
    scene_end(&s);
}
END_TEST

/* In linear light the colours are divided by alpha first. A clear pixel has no colour. */
START_TEST(premultiplied_frames_give_straight_colours) {
    scene s = scene_of_text("x[1,4,1,2]; y=abs x;");
    graft_binding frame = BINDING(.pixels = GRAFT_PIXELS_RGBA8, .premultiplied = true, .linear = _i,
                                  .channel_axis = -3);
    const uint8_t pixels[8] = {102, 51, 0, 102};
    const float straight[8] = {1, 0, _i ? 0.735357F : 0.5F, 0, 0, 0, 0.4F, 0};
    uint8_t back[8];
    float tensor[8];
    graft_executor *executor = scene_executor(&s, OPTIONS(&frame, 1, .backends = "cpu_ref"));
    assert_ok(graft_run(executor, &(graft_input){pixels, sizeof pixels, 0, 0}, 1,
                        &(graft_output){tensor, sizeof tensor, 0, 0}, 1, &error));
    graft_executor_destroy(executor);
    for (int i = 0; i < 8; i++)
        ck_assert_float_eq_tol(tensor[i], straight[i], 1e-6F);
    tensor[1] = 0.7F;
    frame.output = true;
    executor = scene_executor(&s, OPTIONS(&frame, 1, .backends = "cpu_ref"));
    assert_ok(graft_run(executor, &(graft_input){tensor, sizeof tensor, 0, 0}, 1,
                        &(graft_output){back, sizeof back, 0, 0}, 1, &error));
    ck_assert_mem_eq(back, pixels, sizeof back);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, frames_hold_ten_bits_floats_and_linear_light, 0, 5);
    tcase_add_loop_test(tests, premultiplied_frames_give_straight_colours, 0, 2);
    tcase_add_loop_test(tests, frames_work_with_a_third_partys_plugin_alone, 0, 2);
    tcase_add_loop_test(tests, the_core_converts_for_any_list_of_backends, 0, 12);
    tcase_add_test(tests, the_core_spreads_a_large_frame_over_polls);
    tcase_add_loop_test(tests, an_empty_frame_needs_no_buffer, 0, 2);
    tcase_add_loop_test(tests, a_plugin_takes_frames_itself, 0, 16);
    tcase_add_test(tests, a_device_reserves_a_copy_for_each_row);
    tcase_add_loop_test(tests, fusing_a_frame_takes_no_node_from_an_earlier_backend, 0, 2);
    tcase_add_loop_test(tests, a_frame_that_the_plugin_may_not_have_falls_to_the_core, 0, 8);
    tcase_add_test(tests, a_frame_opens_no_backend_that_has_no_row_for_it);
    tcase_add_loop_test(tests, frames_have_sixteen_bits_and_a_range_for_each_channel, 0, 3);
}

int main(void) {
    return test_main("frames", add);
}
