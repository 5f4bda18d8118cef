// A TensorRT engine on the DLA core of your choice. For TensorRT 8.5 or later.
//
//     dlasplit::Engine engine("model.engine", bundle::dlaCore, bundle::scales);
//     engine.tensor("images").write(pixels);
//     engine.run();
//     std::vector<float> scores = engine.tensor("scores").read();
//
// Use it from one thread at a time. Failures are thrown as std::runtime_error.
#pragma once

#include <NvInferRuntime.h>
#include <cuda_runtime_api.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "layout.h"

namespace dlasplit {

// An input or output with its device memory, which stays in place, as the DLA wants.
class Tensor final : private nvinfer1::IOutputAllocator {
public:
    Tensor(nvinfer1::IExecutionContext& context, std::string name, Layout layout);

    const std::string& name() const { return name_; }
    const Layout& layout() const { return layout_; }

    // Real values in plain order, converted on the CPU. Integers above 2^24 are rounded.
    void write(const std::vector<float>& values);
    std::vector<float> read() const;

    // For a kernel of your own, which is much faster: `layout().bytes()`, as the engine has them.
    void* device() const { return memory_.get(); }

private:
    cudaError_t reserve(std::size_t bytes) noexcept;

    // TensorRT calls these two for an output whose shape depends on the data, such as an NMS's.
    void* reallocateOutput(const char*, void*, uint64_t bytes, uint64_t) noexcept override;
    void notifyShape(const char*, const nvinfer1::Dims& shape) noexcept override;

    std::string name_;
    Layout layout_;
    std::unique_ptr<void, decltype(&cudaFree)> memory_{nullptr, cudaFree};
    std::size_t capacity_ = 0;
};

class Engine {
public:
    using Scales = std::map<std::string, float>;
    using Tensors = std::vector<std::unique_ptr<Tensor>>;

    // Each INT8 input and output needs a scale, since an engine does not tell them.
    explicit Engine(const std::string& path, int dlaCore = 0, const Scales& scales = {});

    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;

    const Tensors& inputs() const { return inputs_; }
    const Tensors& outputs() const { return outputs_; }
    Tensor& tensor(const std::string& name);

    void run();                         // one inference, waited for
    void enqueue(cudaStream_t stream);  // one inference, started on a stream of yours

private:
    Layout layoutOf(const char* name, const Scales& scales) const;

    // Each of these must outlive those below it.
    Tensors inputs_, outputs_;
    std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> stream_{nullptr, cudaStreamDestroy};
    std::unique_ptr<nvinfer1::IRuntime> runtime_;
    std::unique_ptr<nvinfer1::ICudaEngine> engine_;
    std::unique_ptr<nvinfer1::IExecutionContext> context_;
};

}  // namespace dlasplit
