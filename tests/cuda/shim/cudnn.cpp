// A stand-in for the part of cuDNN that testkit/src/cuda/cudnn.rs calls, by the textbook's loops.
// It tests our descriptors, layouts and order of arguments, and says nothing of cuDNN itself.
#include <cstring>
#include <vector>

#include "elements.h"

namespace {

enum Status { SUCCESS = 0, BAD_PARAM = 2000, NOT_SUPPORTED = 3000 };
constexpr int NHWC = 1, CROSS_CORRELATION = 1;
constexpr size_t WORKSPACE = 64;

struct Tensor {
    int format, type, n, c, h, w;

    size_t len() const { return (size_t)n * c * h * w; }
    size_t at(size_t image, int channel, int y, int x) const {
        return format == NHWC ? ((image * h + y) * w + x) * c + channel : ((image * c + channel) * h + y) * w + x;
    }

    std::vector<double> read(const void *data) const {
        std::vector<double> values;
        for (size_t i = 0; i < len(); ++i) values.push_back(read_element(type, data, i));
        return values;
    }
};

struct Convolution {
    int pad_y, pad_x, stride_y, stride_x, dilation_y, dilation_x, groups;
};

// Only algorithm 1 exists here, and like the real library it knows no uneven padding.
int check(const Tensor &x, const Tensor &w, const Tensor &y, const Convolution &p, int algorithm, size_t *workspace) {
    const int height = (x.h + 2 * p.pad_y - (w.h - 1) * p.dilation_y - 1) / p.stride_y + 1;
    const int width = (x.w + 2 * p.pad_x - (w.w - 1) * p.dilation_x - 1) / p.stride_x + 1;
    if (y.n != x.n || y.c != w.n || x.c != w.c * p.groups || y.h != height || y.w != width) return BAD_PARAM;
    *workspace = WORKSPACE;
    return algorithm == 1 ? SUCCESS : NOT_SUPPORTED;
}

// Computes tensor `target` of the input, the weight and the output, from the other two.
int convolve(int target, const Tensor *const (&tensors)[3], void *const (&data)[3], const Convolution &p, int algorithm,
             void *workspace, size_t bytes, const float *alpha, const float *beta) {
    const Tensor &x = *tensors[0], &w = *tensors[1], &y = *tensors[2];
    size_t needed;
    if (const int status = check(x, w, y, p, algorithm, &needed)) return status;
    if (bytes < needed || *alpha != 1 || *beta != 0) return BAD_PARAM;
    std::memset(workspace, 0, needed);
    std::vector<double> values[3];
    for (int i = 0; i < 3; ++i) values[i] = i == target ? std::vector<double>(tensors[i]->len()) : tensors[i]->read(data[i]);
    const int a = (target + 1) % 3, b = (target + 2) % 3;
    for (size_t cell = 0; cell < y.len(); ++cell) {
        const int column = cell % y.w, row = cell / y.w % y.h, filter = cell / y.w / y.h % y.c, image = cell / y.w / y.h / y.c;
        for (int tap = 0; tap < w.c * w.h * w.w; ++tap) {
            const int s = tap % w.w, r = tap / w.w % w.h, channel = tap / w.w / w.h;
            const int at_y = row * p.stride_y - p.pad_y + r * p.dilation_y, at_x = column * p.stride_x - p.pad_x + s * p.dilation_x;
            if (at_y < 0 || at_y >= x.h || at_x < 0 || at_x >= x.w) continue;
            const size_t at[3] = {x.at(image, filter / (w.n / p.groups) * w.c + channel, at_y, at_x),
                                  w.at(filter, channel, r, s), y.at(image, filter, row, column)};
            values[target][at[target]] += values[a][at[a]] * values[b][at[b]];
        }
    }
    for (size_t i = 0; i < values[target].size(); ++i) write_element(tensors[target]->type, data[target], i, values[target][i]);
    return SUCCESS;
}

}  // namespace

#define OBJECT(name, Type)                                                    \
    int cudnnCreate##name(Type **made) { return *made = new Type{}, SUCCESS; } \
    int cudnnDestroy##name(Type *made) { return delete made, SUCCESS; }

extern "C" {

OBJECT(, int)
OBJECT(TensorDescriptor, Tensor)
OBJECT(FilterDescriptor, Tensor)
OBJECT(ConvolutionDescriptor, Convolution)

size_t cudnnGetVersion() { return 90000; }
int cudnnSetConvolutionMathType(Convolution *, int) { return SUCCESS; }
int cudnnSetConvolutionGroupCount(Convolution *p, int groups) { return p->groups = groups, SUCCESS; }

int cudnnSetTensor4dDescriptor(Tensor *tensor, int format, int type, int n, int c, int h, int w) {
    *tensor = {format, type, n, c, h, w};
    return tensor->len() > 0 ? SUCCESS : BAD_PARAM;
}

int cudnnSetFilter4dDescriptor(Tensor *filter, int type, int format, int k, int c, int h, int w) {
    return cudnnSetTensor4dDescriptor(filter, format, type, k, c, h, w);
}

int cudnnSetConvolution2dDescriptor(Convolution *p, int pad_y, int pad_x, int stride_y, int stride_x, int dilation_y,
                                    int dilation_x, int mode, int sums) {
    *p = {pad_y, pad_x, stride_y, stride_x, dilation_y, dilation_x, 1};
    return mode == CROSS_CORRELATION && sums == FLOAT ? SUCCESS : BAD_PARAM;
}

int cudnnGetConvolutionForwardWorkspaceSize(int *, Tensor *x, Tensor *w, Convolution *p, Tensor *y, int algorithm, size_t *bytes) {
    return check(*x, *w, *y, *p, algorithm, bytes);
}

int cudnnGetConvolutionBackwardDataWorkspaceSize(int *, Tensor *w, Tensor *y, Convolution *p, Tensor *x, int algorithm, size_t *bytes) {
    return check(*x, *w, *y, *p, algorithm, bytes);
}

int cudnnGetConvolutionBackwardFilterWorkspaceSize(int *, Tensor *x, Tensor *y, Convolution *p, Tensor *w, int algorithm, size_t *bytes) {
    return check(*x, *w, *y, *p, algorithm, bytes);
}

int cudnnConvolutionForward(int *, float *alpha, Tensor *x, void *x_data, Tensor *w, void *w_data, Convolution *p,
                            int algorithm, void *workspace, size_t bytes, float *beta, Tensor *y, void *y_data) {
    return convolve(2, {x, w, y}, {x_data, w_data, y_data}, *p, algorithm, workspace, bytes, alpha, beta);
}

int cudnnConvolutionBackwardData(int *, float *alpha, Tensor *w, void *w_data, Tensor *y, void *y_data, Convolution *p,
                                 int algorithm, void *workspace, size_t bytes, float *beta, Tensor *x, void *x_data) {
    return convolve(0, {x, w, y}, {x_data, w_data, y_data}, *p, algorithm, workspace, bytes, alpha, beta);
}

int cudnnConvolutionBackwardFilter(int *, float *alpha, Tensor *x, void *x_data, Tensor *y, void *y_data, Convolution *p,
                                   int algorithm, void *workspace, size_t bytes, float *beta, Tensor *w, void *w_data) {
    return convolve(1, {x, w, y}, {x_data, w_data, y_data}, *p, algorithm, workspace, bytes, alpha, beta);
}

}  // extern "C"
