/* The function of a link. Bit LINK_f of `used` is set for each f that `function` may be: a driver
 * then drops the other cases before it unrolls a loop over links. */
#include "codes.h"
#include "functions.glsl"

#define IS(name) ((used[LINK_##name / 32] >> LINK_##name % 32 & 1) != 0 && function == LINK_##name)

vec4 evaluate(uvec2 used, uint function, vec4 a, vec4 b, float alpha, float beta) {
    vec4 y = a;
    if (IS(add))
        y = a + b;
    if (IS(sub))
        y = a - b;
    if (IS(mul))
        y = a * b;
    if (IS(div))
        y = quotient(a, b);
    if (IS(pow))
        y = pow_of(a, b);
    if (IS(min))
        y = smaller(a, b);
    if (IS(max))
        y = larger(a, b);
    if (IS(prelu))
        y = mix(a * b, a, greaterThan(a, vec4(0)));
    if (IS(clip))
        y = clip(a, alpha, beta);
    if (IS(hard_sigmoid))
        y = clip(alpha * a + beta, 0, 1);
    if (IS(hard_swish))
        y = a * clamp((a + 3) * (1 / 6.0), 0, 1);
    if (IS(elu))
        y = keep_nan(beta * if_below(a, 0, alpha * expm1_of(a), a), a);
    if (IS(sigmoid))
        y = sigmoid(a);
    if (IS(silu))
        y = a / (1 + exp(-a));
    if (IS(tanh))
        y = tanh_of(a);
    if (IS(gelu))
        y = gelu(a);
    if (IS(gelu_tanh))
        y = a / (1 + exp(-1.59576912161 * a * (1 + 0.044715 * a * a)));
    if (IS(softplus))
        y = softplus(a);
    if (IS(mish))
        y = mish(a);
    if (IS(erf))
        y = erf_of(a);
    if (IS(sqrt))
        y = sqrt_of(a);
    if (IS(reciprocal))
        y = quotient(vec4(1), a);
    if (IS(exp))
        y = exp_of(a);
    if (IS(log))
        y = log_of(a);
    if (IS(sin) || IS(cos) || IS(tan)) {
        vec4 sine, cosine;
        sin_and_cos(a, sine, cosine);
        y = IS(sin) ? sine : IS(cos) ? cosine : sine / cosine;
    }
    if (IS(floor))
        y = floor(a);
    if (IS(ceil))
        y = ceil(a);
    if (IS(round))
        y = roundEven(a);
    if (IS(neg))
        y = -a;
    if (IS(abs))
        y = abs(a);
    if (IS(square))
        y = a * a;
    if (IS(over_root))
        y = a * inversesqrt(b + alpha);
#ifdef RARE_FUNCTIONS /* which only the shaders of elementwise nodes have */
    if (IS(mod) || IS(fmod)) {
        y = fmod_of(a, b);
        y = IS(mod) ? floored(y, b) : y;
    }
    if (IS(sign))
        y = keep_nan(sign(a), a);
    if (IS(asin) || IS(acos))
        y = arc_of(a, IS(acos));
    if (IS(atan))
        y = keep_nan(with_sign(angle_of(a, vec4(1)), a), a);
    if (IS(sinh))
        y = sinh_of(a);
    if (IS(cosh))
        y = cosh_of(a);
    if (IS(asinh) || IS(acosh))
        y = area_of(a, IS(acosh));
    if (IS(atanh))
        y = atanh_of(a);
#endif
    return y;
}
