/* For users' C functions: the part of <math.h> that comes with the compiler's helpers. */
#ifndef BAREJAX_MATH_H
#define BAREJAX_MATH_H

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define isfinite(x) __builtin_isfinite(x)
#define isinf(x) __builtin_isinf(x)
#define isnan(x) __builtin_isnan(x)
#define signbit(x) __builtin_signbit(x)

#ifdef __cplusplus
extern "C" {
#endif

float ceilf(float), cosf(float), exp2f(float), expf(float), fabsf(float), floorf(float), log10f(float), log2f(float);
float logf(float), roundf(float), sinf(float), sqrtf(float), tanf(float), truncf(float);
float fmaxf(float, float), fminf(float, float), fmodf(float, float), fmaf(float, float, float);

double ceil(double), cos(double), exp2(double), exp(double), fabs(double), floor(double), log10(double), log2(double);
double log(double), round(double), sin(double), sqrt(double), tan(double), trunc(double);
double fmax(double, double), fmin(double, double), fmod(double, double), fma(double, double, double);

#ifdef __cplusplus
}
#endif

#endif
