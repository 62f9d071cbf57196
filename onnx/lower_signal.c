/* Lowers Fourier transforms, their windows and the mel filter bank. */
#include "lowering.h"

enum { DFT_AXIS_INPUT_OPSET = 20 };

static void lower_dft(lowering *l) {
    emit_with_inputs(l, "dft", 1);
    emit_scalar_parameter(l, "length", 1, source_input(l, 1));
    if (l->opset < DFT_AXIS_INPUT_OPSET)
        emit_int(l, "axis", source_int(l, "axis", 1));
    else
        emit_scalar_parameter(l, "axis", 2, source_input(l, 2));
    pass_flag(l, "inverse", "inverse");
    pass_flag(l, "onesided", "onesided");
}

static onnx_value *input_as(lowering *l, size_t index, onnx_type type) {
    return emit_reshape(l, emit_cast(l, source_input(l, index), type), INTS(1));
}

static onnx_value *frame_length(lowering *l) {
    if (source_input(l, 3))
        return input_as(l, 3, ONNX_I64);
    return source_input(l, 2) ? emit_size(l, source_input(l, 2), 0)
                              : emit_size(l, source_input(l, 0), 1);
}

static void lower_stft(lowering *l) {
    /* PyTorch leaves out the last axis of a real signal. */
    onnx_value *signal = emit_reshape(l, source_input(l, 0), INTS(0, 0, -1));
    onnx_value *step = input_as(l, 1, ONNX_I64);
    onnx_value *length = frame_length(l);
    onnx_value *room = emit(l, "sub", emit_size(l, signal, 1), length);
    onnx_value *frames = emit(l, "div", emit(l, "add", room, step), step);
    onnx_value *starts = emit_unsqueeze(l, emit(l, "mul", emit_iota(l, frames), step), 1);
    onnx_value *framed = emit_gather(l, signal, emit(l, "add", starts, emit_iota(l, length)), 1);
    if (source_input(l, 2))
        framed = emit(l, "mul", framed, emit_unsqueeze(l, source_input(l, 2), 1));
    emit(l, "dft", framed, NULL);
    emit_flag(l, "onesided", source_int(l, "onesided", 1));
}

/* a0 - a1 cos(t) + a2 cos(2t), over one turn of t. */
static void emit_cosine_window(lowering *l, float a0, float a1, float a2) {
    const float turn = 6.2831853F;
    onnx_value *size = input_as(l, 0, ONNX_I64);
    onnx_value *period = emit_cast(l, size, ONNX_F32);
    if (!source_int(l, "periodic", 1))
        period = emit_with_number(l, "sub", period, 1);
    onnx_value *angle =
        emit_scaled(l, emit(l, "div", emit_cast(l, emit_iota(l, size), ONNX_F32), period), turn);
    onnx_value *window = emit_scaled(l, emit(l, "cos", angle, NULL), -a1);
    if (a2 != 0)
        window = emit(l, "add", window,
                      emit_scaled(l, emit(l, "cos", emit_scaled(l, angle, 2), NULL), a2));
    emit_cast(l, emit_with_number(l, "add", window, a0),
              source_type(l, "output_datatype", ONNX_F32));
}

static void lower_hann(lowering *l) {
    emit_cosine_window(l, 0.5F, 0.5F, 0);
}

static void lower_hamming(lowering *l) {
    emit_cosine_window(l, 25.0F / 46, 21.0F / 46, 0);
}

static void lower_blackman(lowering *l) {
    emit_cosine_window(l, 0.42F, 0.5F, 0.08F);
}

/* The bins at which the triangles begin, peak and end: evenly spaced in log(1 + hertz / 700). */
static onnx_value *mel_corners(lowering *l) {
    const float knee = 700;
    onnx_value *count = emit(l, "add", input_as(l, 0, ONNX_I64), emit_index(l, 2));
    onnx_value *low = emit_with_number(l, "add", input_as(l, 3, ONNX_F32), knee);
    onnx_value *high = emit_with_number(l, "add", input_as(l, 4, ONNX_F32), knee);
    onnx_value *fraction = emit_cast(l, emit_iota(l, count), ONNX_F32);
    fraction = emit(l, "div", fraction, emit_cast(l, count, ONNX_F32));
    onnx_value *growth = emit(l, "pow", emit(l, "div", high, low), fraction);
    onnx_value *hertz = emit_with_number(l, "sub", emit(l, "mul", growth, low), knee);
    onnx_value *bins =
        emit(l, "mul", hertz, emit_with_number(l, "add", input_as(l, 1, ONNX_F32), 1));
    return emit(l, "floor", emit(l, "div", bins, input_as(l, 2, ONNX_F32)), NULL);
}

/* A distance from the peak, in widths of a side. A side without width still ends a bin away. */
static onnx_value *way_down(lowering *l, onnx_value *distance, onnx_value *width) {
    return emit(l, "div", distance, emit_with_number(l, "max", width, 1));
}

static void lower_mel_weights(lowering *l) {
    onnx_value *corners = mel_corners(l);
    onnx_value *peaks = emit_slice_at(l, corners, 0, 1, -1);
    onnx_value *half = emit(l, "div", input_as(l, 1, ONNX_I64), emit_index(l, 2));
    onnx_value *bins = emit_iota(l, emit(l, "add", half, emit_index(l, 1)));
    onnx_value *after = emit(l, "sub", emit_unsqueeze(l, emit_cast(l, bins, ONNX_F32), 1), peaks);
    onnx_value *right =
        way_down(l, after, emit(l, "sub", emit_slice_at(l, corners, 0, 2, TO_END), peaks));
    onnx_value *left =
        way_down(l, after, emit(l, "sub", peaks, emit_slice_at(l, corners, 0, 0, -2)));
    onnx_value *fall = emit(l, "min", left, emit(l, "neg", right, NULL));
    onnx_value *weights = emit(l, "relu", emit_with_number(l, "add", fall, 1), NULL);
    emit_cast(l, weights, source_type(l, "output_datatype", ONNX_F32));
}

const lowering_rule onnx_signal_rules[] = {
    {"DFT", lower_dft, NULL, FLOATS, 1, 3},
    {"STFT", lower_stft, NULL, FLOATS, 2, 4},
    {"HannWindow", lower_hann, NULL, INDICES, 1, 1},
    {"HammingWindow", lower_hamming, NULL, INDICES, 1, 1},
    {"BlackmanWindow", lower_blackman, NULL, INDICES, 1, 1},
    {"MelWeightMatrix", lower_mel_weights, NULL, INDICES, 5, 5},
    {0},
};
