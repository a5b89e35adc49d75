#include "dsp/matrix_functions.h"

#include "MatrixFunctions/arm_mat_mult_f32.c"

int32_t matmul_run(const float *left, const float *right, float *product, void *workspace)
{
    const arm_matrix_instance_f32 a = {16, 16, (float *)left}, b = {16, 16, (float *)right};
    arm_matrix_instance_f32 c = {16, 16, product};
    (void)workspace;
    return arm_mat_mult_f32(&a, &b, &c);
}
