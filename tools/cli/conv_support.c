#include "conv_support.h"

#include "../common/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SPATIAL_AXES = 3, OTHER_AXES = 2 };

typedef enum coverage { NONE, SOME, ALL } coverage;

/* What follows the name in the row's term for it: "" or " ..." if bare, "=..." if limited. */
static const char *find_term(const graft_row *row, const char *name) {
    const char *terms = row->attributes ? row->attributes : "";
    for (; *terms; terms += strcspn(terms, " "), terms += strspn(terms, " ")) {
        if (strcspn(terms, "= ") == strlen(name) && strncmp(terms, name, strlen(name)) == 0)
            return terms + strlen(name);
    }
    return NULL;
}

static double take_bound(const char **text, double otherwise) {
    char *end = NULL;
    if (**text == 't' || **text == 'f')
        return **text == 't';
    long long bound = strtoll(*text, &end, 10);
    bool found = end != *text && **text != ' ';
    *text = found ? end : *text;
    return found ? (double)bound : otherwise;
}

/* How much of `least` to `most` the row admits, for an attribute with that default. */
static coverage admits(const graft_row *row, const char *name, double standard, double least,
                       double most) {
    const char *term = find_term(row, name);
    if (!term)
        return least > standard ? NONE : most > standard ? SOME : ALL;
    coverage best = *term == '=' ? NONE : ALL;
    for (; *term == '=' || *term == '|'; term += strcspn(term, "| ")) {
        term++;
        double low = take_bound(&term, -INFINITY), high = low;
        if (strncmp(term, "..", 2) == 0) {
            term += 2;
            high = take_bound(&term, INFINITY);
        }
        if (low <= least && high >= most)
            return ALL;
        best = low <= most && high >= least ? SOME : best;
    }
    return best;
}

static coverage lesser(coverage a, coverage b) {
    return a < b ? a : b;
}

static coverage admits_feature(const graft_row *row, const char *name, bool used, double standard,
                               double most) {
    return admits(row, name, standard, standard + used, used ? most : standard);
}

static bool limits_properties(const graft_row *row) {
    static const char *const properties[] = {
        "kernel",         "batch", "in_channels",        "out_channels",
        "group_channels", "rank",  "asymmetric_padding", "constant_weights"};
    for (size_t i = 0; i < COUNT_OF(properties); i++) {
        const char *term = find_term(row, properties[i]);
        if (term && *term == '=')
            return true;
    }
    return false;
}

static coverage row_coverage(const graft_row *row, unsigned kind) {
    bool transposed = kind & CONV_TRANSPOSED;
    coverage found = lesser(admits_feature(row, "groups", kind & CONV_GROUPS, 1, INFINITY),
                            admits_feature(row, "dilation", kind & CONV_DILATION, 1, INFINITY));
    found = lesser(found, admits_feature(row, "transposed", transposed, 0, 1));
    bool limited = limits_properties(row) || admits(row, "stride", 1, 1, INFINITY) != ALL ||
                   admits(row, "padding", 0, 0, INFINITY) != ALL ||
                   (transposed && admits(row, "output_padding", 0, 0, INFINITY) != ALL);
    return lesser(found, limited ? SOME : ALL);
}

/* As "1-3D", "2D*" or "1,3D"; empty if the type is not taken. */
static conv_support ranks_of(const graft_plugin_info *plugin, unsigned kind, graft_dtype dtype) {
    static const char *const names[] = {"", "1D", "2D", "1-2D", "3D", "1,3D", "2-3D", "1-3D"};
    unsigned taken = 0, in_full = 0;
    for (size_t i = 0; i < plugin->row_count; i++) {
        const graft_row *row = plugin->rows[i];
        if (strcmp(row->op, "conv") != 0 || !(row->dtypes & GRAFT_BIT(dtype)))
            continue;
        unsigned ranks = (row->ranks ? row->ranks : UINT32_MAX) >> (OTHER_AXES + 1);
        ranks &= GRAFT_BIT(MAX_SPATIAL_AXES) - 1;
        coverage found = row_coverage(row, kind);
        taken |= found == NONE ? 0 : ranks;
        in_full |= found == ALL ? ranks : 0;
    }
    conv_support ranks;
    snprintf(ranks.text, sizeof ranks.text, "%s%s", names[taken], taken == in_full ? "" : "*");
    return ranks;
}

conv_support conv_support_of(const graft_plugin_info *plugin, unsigned kind) {
    conv_support f32 = ranks_of(plugin, kind, GRAFT_F32), f16 = ranks_of(plugin, kind, GRAFT_F16);
    conv_support both = {""};
    if (!f32.text[0] && !f16.text[0])
        return (conv_support){"-"};
    if (strcmp(f32.text, f16.text) == 0) {
        text_append(both.text, sizeof both.text, "f32 f16 %s", f32.text);
        return both;
    }
    if (f32.text[0])
        text_append(both.text, sizeof both.text, "f32 %s%s", f32.text, f16.text[0] ? ", " : "");
    if (f16.text[0])
        text_append(both.text, sizeof both.text, "f16 %s", f16.text);
    return both;
}
