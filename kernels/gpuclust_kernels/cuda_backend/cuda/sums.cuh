// Weighted sums of float32 distances, about as accurate as in float64, which most cards run at 1/64
// of their speed. A number is the sum of two floats (Dekker 1971), and an addition errs by about
// 2^-46 of its terms.
//
// A weight or a distance that could overflow a sum, or lose its low part to underflow, becomes NaN.
// The block then starts over in float64.

struct TwoFloats {
    float high, low;

    TwoFloats() = default;
    DEVICE TwoFloats(float high, float low) : high(high), low(low) {}

    // A distance.
    DEVICE explicit TwoFloats(float value) : high(value), low(0) {
        if (value != 0 && !(value >= 0x1p-36f && value < 0x1p64f)) high = unusable();
    }

    // A weight from 2^-24 to 2^32, cut to 47 bits by integer instructions, as converting is slow.
    DEVICE explicit TwoFloats(double weight) : high(0), low(0) {
        const unsigned long long bits = as_word(weight);
        if (!bits) return;
        const int power = int(bits >> 52) - 1023, fraction = (1 << 23) - 1;
        const unsigned int exponent = (unsigned int)(power + 127) << 23, lower = exponent - (23 << 23);
        high = __uint_as_float(exponent | (bits >> 29 & fraction));
        low = __uint_as_float(lower | (bits >> 6 & fraction)) - __uint_as_float(lower);
        if (power < -24 || power >= 32) high = unusable();
    }

    static DEVICE float unusable() { return __int_as_float(0x7FFFFFFF); }

    // Knuth's two-sum of the high parts. `high` is then the float that is nearest to the sum.
    DEVICE void operator+=(const TwoFloats& other) {
        const float sum = high + other.high, taken = sum - high;
        const float lost = (high - (sum - taken)) + (other.high - taken) + (low + other.low);
        high = sum + lost, low = lost - (high - sum);
    }
};

DEVICE void add_product(TwoFloats& total, const TwoFloats& a, const TwoFloats& b) {
    const float product = a.high * b.high;
    total += {product, fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -product)))};
}

DEVICE void add_product(double& total, double a, double b) { total = fma(a, b, total); }

DEVICE TwoFloats of_other_lane(const TwoFloats& own, int distance) {
    return {of_other_lane(own.high, distance), of_other_lane(own.low, distance)};
}

DEVICE double widened(const TwoFloats& number) { return double(number.high) + double(number.low); }
DEVICE double widened(double number) { return number; }
DEVICE float narrowed(const TwoFloats& number) { return number.high; }
DEVICE real narrowed(double number) { return number; }
DEVICE bool is_usable(const TwoFloats& number) { return number.high == number.high; }
DEVICE bool is_usable(double) { return true; }

// `attempt(zero)` sums in the type of its argument, and tells the whole block whether that worked.
template <class Attempt>
DEVICE void sum_accurately(Attempt attempt) {
    if constexpr (sizeof(real) == 4) {
        if (attempt(TwoFloats(0, 0))) return;
    }
    attempt(0.0);
}
