/* Every form of .npy file, read and written through the command. */
#include "user.h"

#define HEADER(type, order, shape)                                                                 \
    "{'descr': '" type "', 'fortran_order': " order ", 'shape': " shape ", }"
#define BYTES(literal) literal, sizeof(literal) - 1
#define RUN "graft run same.json --in x.npy --out y.npy"

/* 1 and -2. */
#define F16 "\x00\x3c\x00\xc0"
#define F32 "\x00\x00\x80\x3f\x00\x00\x00\xc0"
#define F64 "\0\0\0\0\0\0\xf0\x3f\0\0\0\0\0\0\0\xc0"
#define I32 "\1\0\0\0\xfe\xff\xff\xff"
#define I64 "\1\0\0\0\0\0\0\0\xfe\xff\xff\xff\xff\xff\xff\xff"

static const struct {
    const char *dtype, *shape;
    int version;
    const char *header, *data;
    size_t size;
    const char *new_header, *new_data;
    size_t new_size;
} forms[] = {
    {"f32", "2", 1, HEADER("<f4", "False", "(2,)"), BYTES(F32), HEADER("<f4", "False", "(2,)"),
     BYTES(F32)},
    {"f32", "2", 2, HEADER("<f4", "False", "(2,)"), BYTES(F32), "<f4", BYTES(F32)},
    {"f32", "2", 3, HEADER("<f4", "False", "(2,)"), BYTES(F32), "<f4", BYTES(F32)},
    {"f32", "2", 1, "{\"shape\":(2L,),\"fortran_order\":False,\"descr\":\"<f4\"}", BYTES(F32),
     "<f4", BYTES(F32)},
    {"f32", "2", 1, HEADER("<f8", "False", "(2,)"), BYTES(F64), "<f4", BYTES(F32)},
    {"f32", "2", 1, HEADER("<f2", "False", "(2,)"), BYTES(F16), "<f4", BYTES(F32)},
    {"f16", "2", 1, HEADER("<f4", "False", "(2,)"), BYTES(F32), "<f2", BYTES(F16)},
    {"f32", "2", 1, HEADER(">f4", "False", "(2,)"), BYTES("\x3f\x80\0\0\xc0\0\0\0"), "<f4",
     BYTES(F32)},
    {"f32", "2", 1, HEADER(">f8", "True", "(2,)"), BYTES("\x3f\xf0\0\0\0\0\0\0\xc0\0\0\0\0\0\0\0"),
     "<f4", BYTES(F32)},
    {"f16", "1", 1, HEADER("<f4", "False", "(1,)"), BYTES("\0\0\x80\x7f"), "<f2", BYTES("\0\x7c")},
    {"i32", "2", 1, HEADER("<i8", "False", "(2,)"), BYTES(I64), "<i4", BYTES(I32)},
    {"i64", "2", 1, HEADER(">i2", "False", "(2,)"), BYTES("\0\1\xff\xfe"), "<i8", BYTES(I64)},
    {"i64", "2", 1, HEADER("|i1", "False", "(2,)"), BYTES("\1\xfe"), "<i8", BYTES(I64)},
    {"i64", "1", 1, HEADER(">u8", "False", "(1,)"), BYTES("\x7f\0\0\0\0\0\0\1"), "<i8",
     BYTES("\1\0\0\0\0\0\0\x7f")},
    {"i8", "2", 1, HEADER("<i8", "False", "(2,)"), BYTES(I64), "|i1", BYTES("\1\xfe")},
    {"u8", "1", 1, HEADER("<u2", "False", "(1,)"), BYTES("\xff\0"), "|u1", BYTES("\xff")},
    {"bool", "2, 2", 1, HEADER("|b1", "True", "(2, 2)"), BYTES("\0\1\0\0"), "|b1",
     BYTES("\0\0\1\0")},
    {"u8", "2, 3, 2", 1, HEADER("|u1", "True", "(2, 3, 2)"), BYTES("agciekbhdjfl"),
     HEADER("|u1", "False", "(2, 3, 2)"), BYTES("abcdefghijkl")},
    {"u8", "", 1, HEADER("|u1", "False", "()"), BYTES("a"), "'shape': ()", BYTES("a")},
    {"u8", "1", 1, HEADER("|u1", "False", "()"), BYTES("a"), "'shape': (1,)", BYTES("a")},
    {"f32", "'N', 3", 1, HEADER("<f8", "True", "(0, 3)"), BYTES(""), "(0, 3)", BYTES("")},
};

START_TEST(each_form_gives_its_values) {
    write_identity(forms[_i].dtype, forms[_i].shape);
    write_npy("x.npy", forms[_i].version, forms[_i].header, forms[_i].data, forms[_i].size);
    shell(0, RUN);
    expect_npy("y.npy", forms[_i].new_header, forms[_i].new_data, forms[_i].new_size);
}
END_TEST

static const struct {
    const char *dtype;
    int version;
    const char *header, *data;
    size_t size;
    const char *message;
} faults[] = {
    {"f32", 1, HEADER("<f4", "False", "(1, 2)"), BYTES(F32), "expected shape [2], but got [1,2]"},
    {"f32", 1, HEADER("<f8", "False", "()"), BYTES(F32), "expected shape [2], but got []"},
    {"f32", 1, HEADER("<i4", "False", "(2,)"), BYTES(I32),
     "expected f32, but the file holds int32"},
    {"f32", 1, HEADER("|u1", "False", "(2,)"), BYTES("ab"), "the file holds uint8"},
    {"i32", 1, HEADER("<f8", "False", "(2,)"), BYTES(F64),
     "expected i32, but the file holds float"},
    {"u8", 1, HEADER("|b1", "False", "(2,)"), BYTES("\0\1"), "the file holds bool"},
    {"u8", 1, HEADER("<i4", "False", "(2,)"), BYTES(I32), "element 1 is -2, which does not fit"},
    {"i32", 1, HEADER("<u4", "False", "(2,)"), BYTES(I32), "element 1 is 4294967294"},
    {"i64", 1, HEADER("<u8", "False", "(2,)"), BYTES(I64), "does not fit in i64"},
    {"f16", 1, HEADER("<f4", "False", "(2,)"), BYTES("\0\0\x80\x47\0\0\0\0"), "0 is 65536"},
    {"f32", 1, HEADER("<c8", "False", "(2,)"), BYTES(F64), "complex numbers"},
    {"f32", 1, HEADER("|O", "False", "(2,)"), BYTES(""), "Python objects"},
    {"f32", 1, HEADER("<U1", "False", "(2,)"), BYTES(F32), "it holds text"},
    {"f32", 1, "{'descr': [('a', '<f4')], 'shape': (2,)}", BYTES(F32), "structured array"},
    {"f32", 1, HEADER("<f4", "False", "(2,)"), BYTES(F16), "truncated: shape [2] needs 8 bytes"},
    {"f32", 1, HEADER("<f4", "False", "(2,)"), BYTES(F64), "more than one array"},
    {"f32", 1, HEADER("<f4", "False", "(1000000, 1000000)"), BYTES(F32), "truncated"},
    {"f32", 1, HEADER("<f4", "False", "(4294967296, 4294967296)"), BYTES(""), "too large"},
    {"f32", 1, HEADER("<f4", "False", "(99999999999999999999,)"), BYTES(""), "too large"},
    {"f32", 1, HEADER("<f4", "False", "(-2,)"), BYTES(F32), "not negative"},
    {"f32", 1, HEADER("<f4", "False", "(1,1,1,1,1,1,1,1,2)"), BYTES(F32), "more than 8 axes"},
    {"f32", 1, HEADER("<f4", "0", "(2,)"), BYTES(F32), "True or False"},
    {"f32", 1, "{'descr': '<f4', 'shape': (2,)}", BYTES(F32), "'fortran_order'"},
    {"f32", 1, "{'descr': '<f4', 'descr': '<i4'}", BYTES(F32), "repeated key 'descr'"},
    {"f32", 4, HEADER("<f4", "False", "(2,)"), BYTES(F32), "version 4"},
};

START_TEST(each_fault_is_named) {
    write_identity(faults[_i].dtype, "2");
    write_npy("x.npy", faults[_i].version, faults[_i].header, faults[_i].data, faults[_i].size);
    expect_refusal(2, RUN, faults[_i].message);
    test_assert_contains(complained, "graft: x.npy: input 'x': ");
}
END_TEST

static const struct {
    const char *data;
    size_t size;
    const char *message;
} impostors[] = {
    {BYTES(""), "an empty file"},
    {BYTES("1,2\n"), "a file of an unknown kind, not a .npy, PNG, JPEG or WebP file"},
    {BYTES("\x93NUMPY\1\0\x76\0{'descr"), "truncated within its .npy header"},
    {BYTES("version https://git-lfs.github.com/spec/v1\n"), "a Git LFS pointer"},
    {BYTES("PK\3\4\0\0\0\0arr_0.npy"), "a NumPy .npz archive"},
    {BYTES("PK\3\4\0\0\0\0x/data.pkl"), "a PyTorch .pt file"},
    {BYTES("GIF89a"), "a GIF image, not a .npy, PNG, JPEG or WebP file"},
};

START_TEST(another_kind_of_file_is_recognised) {
    write_identity("f32", "2");
    write_bytes("x.npy", impostors[_i].data, impostors[_i].size);
    expect_refusal(2, RUN, impostors[_i].message);
}
END_TEST

/* Neither could be read whole: one has 100 GiB, and the other has no end. */
START_TEST(a_huge_file_is_refused_by_its_start) {
    write_identity("f32", "2");
    write_npy("x.npy", 1, HEADER("<f4", "False", "(2,)"), BYTES(F32));
    expect_refusal(2, "truncate -s 100G x.npy && " RUN, "more than one array");
    expect_refusal(2, "yes | graft run same.json --in /dev/stdin --out y.npy", "unknown kind");
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_loop_test(tests, each_form_gives_its_values, 0, TEST_COUNT(forms));
    tcase_add_loop_test(tests, each_fault_is_named, 0, TEST_COUNT(faults));
    tcase_add_loop_test(tests, another_kind_of_file_is_recognised, 0, TEST_COUNT(impostors));
    tcase_add_test(tests, a_huge_file_is_refused_by_its_start);
}

int main(void) {
    return test_main("npy", add);
}
