// Between floats in plain order and the memory of a TensorRT tensor, in any type and format.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <vector>

namespace dlasplit {

enum class Type { Float, Half, Int8, Uint8, Int32, Int64, Bool };

// An IEEE binary16 number.
struct Half {
    std::uint16_t bits;
};

struct Layout {
    Type type = Type::Float;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;  // in vectors, as TensorRT reports them
    int vectorAxis = -1;                // none, if negative
    std::int64_t lanes = 1;             // values in a vector
    float scale = 1;                    // real value = stored value * scale

    std::size_t count() const;  // of values, without padding
    std::size_t bytes() const;  // with padding
};

namespace detail {

template <class To, class From>
To bitCast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

// Both roundings go to the nearest, and ties to even.
inline void store(float value, Half& half) {
    const auto bits = bitCast<std::uint32_t>(value);
    const std::uint32_t sign = bits >> 16 & 0x8000, rest = bits & 0x7fffffff;
    const float size = std::fabs(value);
    std::uint32_t result = (rest - (112 << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
    if (size < 0x1p-14F) result = static_cast<std::uint32_t>(std::nearbyint(size * 0x1p24F));
    if (size >= 65520) result = 0x7c00;
    if (std::isnan(value)) result = 0x7e00;
    half.bits = static_cast<std::uint16_t>(sign | result);
}

template <class Integer>
void store(float value, Integer& integer) {
    using Limits = std::numeric_limits<Integer>;
    const float whole = std::isnan(value) ? 0 : std::nearbyint(value);
    integer = whole <= static_cast<float>(Limits::min())   ? Limits::min()
              : whole >= static_cast<float>(Limits::max()) ? Limits::max()
                                                           : static_cast<Integer>(whole);
}

inline void store(float value, float& stored) { stored = value; }
inline void store(float value, bool& stored) { stored = value != 0; }

inline float load(Half half) {
    const std::uint32_t rest = half.bits & 0x7fff;
    const std::uint32_t bias = rest >= 0x7c00 ? 224 : 112;
    const float size = rest < 0x400 ? static_cast<float>(rest) * 0x1p-24F
                                    : bitCast<float>((rest << 13) + (bias << 23));
    return half.bits & 0x8000 ? -size : size;
}

template <class Stored>
float load(Stored stored) {
    return static_cast<float>(stored);
}

// Calls `use` with a value of the C++ type that stands for `type`.
template <class Use>
auto withType(Type type, Use use) {
    switch (type) {
        case Type::Float: return use(float{});
        case Type::Half: return use(Half{});
        case Type::Int8: return use(std::int8_t{});
        case Type::Uint8: return use(std::uint8_t{});
        case Type::Int32: return use(std::int32_t{});
        case Type::Int64: return use(std::int64_t{});
        case Type::Bool: return use(bool{});
    }
    throw std::logic_error("There is no such type.");
}

// Calls `visit` with each value's place in memory, in plain order.
template <class Visit>
void walk(const Layout& layout, Visit&& visit, std::size_t axis = 0, std::int64_t start = 0) {
    if (layout.shape.empty()) return visit(start);
    const std::int64_t lanes = layout.lanes, step = layout.strides[axis] * lanes;
    const bool inVectors = static_cast<int>(axis) == layout.vectorAxis;
    const bool last = axis + 1 == layout.shape.size();
    for (std::int64_t i = 0; i < layout.shape[axis]; ++i) {
        const std::int64_t place = start + (inVectors ? i / lanes * step + i % lanes : i * step);
        last ? visit(place) : walk(layout, visit, axis + 1, place);
    }
}

}  // namespace detail

inline std::size_t Layout::count() const {
    std::size_t count = 1;
    for (const std::int64_t length : shape) count *= static_cast<std::size_t>(length);
    return count;
}

inline std::size_t Layout::bytes() const {
    std::int64_t vectors = count() ? 1 : 0;
    for (std::size_t axis = 0; vectors && axis < shape.size(); ++axis) {
        const std::int64_t width = static_cast<int>(axis) == vectorAxis ? lanes : 1;
        vectors = std::max(vectors, (shape[axis] + width - 1) / width * strides[axis]);
    }
    const std::size_t size = detail::withType(type, [](auto stored) { return sizeof stored; });
    return static_cast<std::size_t>(vectors * lanes) * size;
}

// From `layout.count()` values to `layout.bytes()` of memory. The padding becomes zero.
inline void pack(const Layout& layout, const float* values, void* memory) {
    std::fill_n(static_cast<std::byte*>(memory), layout.bytes(), std::byte{});
    detail::withType(layout.type, [&](auto zero) {
        auto* stored = static_cast<decltype(zero)*>(memory);
        detail::walk(layout, [&](auto index) {
            detail::store(*values++ / layout.scale, stored[index]);
        });
    });
}

inline void unpack(const Layout& layout, const void* memory, float* values) {
    detail::withType(layout.type, [&](auto zero) {
        const auto* stored = static_cast<const decltype(zero)*>(memory);
        detail::walk(layout, [&](auto index) {
            *values++ = detail::load(stored[index]) * layout.scale;
        });
    });
}

}  // namespace dlasplit
