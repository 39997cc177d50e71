/* out[b][i] = sum over k of weights[i][k] * in[b][k], in four lanes, and then + bias[i]. */
void dense(long batch, long inputs, long outputs, const float *weights, const float *bias,
           const float *in, float *out) {
    for (long b = 0; b < batch; b++) {
        for (long i = 0; i < outputs; i++) {
            float lane[4] = {0, 0, 0, 0};
            for (long k = 0; k < inputs; k++)
                lane[k % 4] += weights[i * inputs + k] * in[b * inputs + k];
            out[b * outputs + i] = ((lane[0] + lane[1]) + (lane[2] + lane[3])) + bias[i];
        }
    }
}
