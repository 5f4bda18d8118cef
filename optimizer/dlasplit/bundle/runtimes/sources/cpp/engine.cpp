#include "engine.h"

#include <NvInferPlugin.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <utility>

namespace dlasplit {
namespace {

// TensorRT keeps the first logger that it is given for as long as the process lives.
nvinfer1::ILogger& logger() {
    static struct : nvinfer1::ILogger {
        void log(Severity severity, const char* message) noexcept override {
            if (severity <= Severity::kWARNING) std::cerr << "TensorRT: " << message << '\n';
        }
    } instance;
    return instance;
}

[[noreturn]] void fail(const std::string& message) { throw std::runtime_error(message); }

void check(cudaError_t status, const std::string& task) {
    if (status == cudaSuccess) return;
    fail("CUDA cannot " + task + ": " + cudaGetErrorString(status) + ".");
}

std::vector<char> readEngine(const std::string& path) {
    if (std::filesystem::is_regular_file(path)) {
        std::vector<char> plan(std::filesystem::file_size(path));
        if (std::ifstream(path, std::ios::binary).read(plan.data(), plan.size())) return plan;
    }
    fail("Cannot read " + path + ". Check the path, or run build_engine.py.");
}

std::vector<std::int64_t> toVector(const nvinfer1::Dims& dims) {
    return {dims.d, dims.d + std::max(dims.nbDims, 0)};
}

Type toType(nvinfer1::DataType type, const std::string& tensor) {
    using nvinfer1::DataType;
    switch (type) {
        case DataType::kFLOAT: return Type::Float;
        case DataType::kHALF: return Type::Half;
        case DataType::kINT8: return Type::Int8;
        case DataType::kUINT8: return Type::Uint8;
        case DataType::kINT32: return Type::Int32;
#if NV_TENSORRT_MAJOR >= 10
        case DataType::kINT64: return Type::Int64;
#endif
        case DataType::kBOOL: return Type::Bool;
        default: fail("The loader does not know the type of '" + tensor + "'. Add it to layout.h.");
    }
}

}  // namespace

Tensor::Tensor(nvinfer1::IExecutionContext& context, std::string name, Layout layout)
    : name_(std::move(name)), layout_(std::move(layout)) {
    auto& shape = layout_.shape;
    if (std::count(shape.begin(), shape.end(), -1)) {
        std::replace(shape.begin(), shape.end(), -1, 0);  // empty until the first run
        layout_.strides.resize(shape.size());
        if (context.setOutputAllocator(name_.c_str(), this)) return;
    } else {
        check(reserve(layout_.bytes()), "allocate '" + name_ + "'");
        check(cudaMemset(device(), 0, capacity_), "clear '" + name_ + "'");
        if (context.setTensorAddress(name_.c_str(), device())) return;
    }
    fail("TensorRT cannot bind '" + name_ + "'. Use an engine with fixed input shapes.");
}

void Tensor::write(const std::vector<float>& values) {
    if (values.size() != layout_.count()) {
        fail("'" + name_ + "' takes " + std::to_string(layout_.count()) + " values, not " +
             std::to_string(values.size()) + ".");
    }
    std::vector<std::byte> packed(layout_.bytes());
    pack(layout_, values.data(), packed.data());
    check(cudaMemcpy(device(), packed.data(), packed.size(), cudaMemcpyHostToDevice),
          "write '" + name_ + "'");
    // That copy may still be under way, and a stream of the user's need not wait for it.
    check(cudaStreamSynchronize(nullptr), "write '" + name_ + "'");
}

std::vector<float> Tensor::read() const {
    std::vector<std::byte> packed(layout_.bytes());
    check(cudaMemcpy(packed.data(), device(), packed.size(), cudaMemcpyDeviceToHost),
          "read '" + name_ + "'");
    std::vector<float> values(layout_.count());
    unpack(layout_, packed.data(), values.data());
    return values;
}

cudaError_t Tensor::reserve(std::size_t bytes) noexcept {
    bytes = std::max<std::size_t>(bytes, 1);  // even an empty tensor needs an address
    if (bytes <= capacity_) return cudaSuccess;
    void* memory = nullptr;
    if (const cudaError_t status = cudaMalloc(&memory, bytes)) return status;
    memory_.reset(memory);
    capacity_ = bytes;
    return cudaSuccess;
}

void* Tensor::reallocateOutput(const char*, void*, uint64_t bytes, uint64_t) noexcept {
    return reserve(bytes) == cudaSuccess ? device() : nullptr;
}

void Tensor::notifyShape(const char*, const nvinfer1::Dims& shape) noexcept {
    std::int64_t stride = 1;
    for (std::size_t axis = layout_.shape.size(); axis-- > 0;) {
        layout_.strides[axis] = stride;
        stride *= layout_.shape[axis] = shape.d[axis];
    }
}

Engine::Engine(const std::string& path, int dlaCore, const Scales& scales) {
    const std::vector<char> plan = readEngine(path);
    cudaStream_t stream = nullptr;
    check(cudaStreamCreate(&stream), "start");
    stream_.reset(stream);
    initLibNvInferPlugins(&logger(), "");
    runtime_.reset(nvinfer1::createInferRuntime(logger()));
    if (!runtime_) fail("TensorRT cannot start. Its log says why.");

    const int cores = runtime_->getNbDLACores();
    if (dlaCore < 0 || dlaCore >= std::max(cores, 1)) {
        fail("There is no DLA core " + std::to_string(dlaCore) + ": this board has " +
             std::to_string(cores) + ". Choose another, counting from 0.");
    }
    if (cores) runtime_->setDLACore(dlaCore);  // it has no effect once the engine is loaded

    engine_.reset(runtime_->deserializeCudaEngine(plan.data(), plan.size()));
    if (!engine_) {
        fail("TensorRT cannot load " + path + ". An engine runs only on the kind of board and " +
             "the TensorRT that built it: rebuild it here with build_engine.py --out FILE.");
    }
    context_.reset(engine_->createExecutionContext());
    if (!context_) fail("TensorRT cannot start " + path + ". Free some memory, or the DLA core.");
    for (int i = 0; i < engine_->getNbIOTensors(); ++i) {
        const char* name = engine_->getIOTensorName(i);
        const bool isInput = engine_->getTensorIOMode(name) == nvinfer1::TensorIOMode::kINPUT;
        auto tensor = std::make_unique<Tensor>(*context_, name, layoutOf(name, scales));
        (isInput ? inputs_ : outputs_).push_back(std::move(tensor));
    }
}

Layout Engine::layoutOf(const char* name, const Scales& scales) const {
    Layout layout;
    layout.type = toType(engine_->getTensorDataType(name), name);
    layout.shape = toVector(context_->getTensorShape(name));
    if (!std::count(layout.shape.begin(), layout.shape.end(), -1)) {
        layout.strides = toVector(context_->getTensorStrides(name));
        layout.vectorAxis = engine_->getTensorVectorizedDim(name);
        if (layout.vectorAxis >= 0) layout.lanes = engine_->getTensorComponentsPerElement(name);
        if (layout.strides.size() != layout.shape.size()) {
            fail(std::string("'") + name + "' has no strides. Use an engine with fixed shapes.");
        }
    }
    if (layout.type == Type::Int8) {
        if (!scales.count(name)) {
            fail(std::string("'") + name + "' is INT8, and has no scale. Pass the bundle::scales " +
                 "of this engine's own bundle.");
        }
        layout.scale = scales.at(name);
    }
    return layout;
}

Tensor& Engine::tensor(const std::string& name) {
    std::string known;
    for (const Tensors* tensors : {&inputs_, &outputs_}) {
        for (const auto& tensor : *tensors) {
            if (tensor->name() == name) return *tensor;
            known += (known.empty() ? "'" : ", '") + tensor->name() + "'";
        }
    }
    fail("The engine has no '" + name + "'. It has " + known + ".");
}

void Engine::run() {
    enqueue(stream_.get());
    check(cudaStreamSynchronize(stream_.get()), "finish the inference");
}

void Engine::enqueue(cudaStream_t stream) {
    if (!context_->enqueueV3(stream)) fail("TensorRT could not run the engine. Its log says why.");
}

}  // namespace dlasplit
