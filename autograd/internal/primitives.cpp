#include <reel/autograd/internal/primitives.h>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/op.h>
#include <reel/tensor/internal/norm.h>
#include <reel/tensor/internal/order.h>

namespace reel::detail {
namespace {

struct Sum {
  static constexpr bool takes_sparse_grad = true;
  const char* name;

  static void backward(BackwardContext& pass) {
    for (int input = 0; input < pass.input_count(); ++input) {
      if (!pass.needs_grad(input)) continue;
      const DType wanted = pass.input_dtype(input);
      Variable grad = input + 1 == pass.input_count() ? pass.take_grad() : Variable(pass.grad());
      pass.send(input, in_dtype(std::move(grad), wanted));
    }
  }
};

struct AsRows {
  static constexpr const char* name = "as_rows";
  static constexpr bool takes_sparse_grad = true;
  Tensor ids;

  void backward(BackwardContext& pass) const { pass.send(0, rows_at(pass.grad(), ids)); }
};

struct RowsAt {
  static constexpr const char* name = "rows_at";
  Tensor ids;

  void backward(BackwardContext& pass) const {
    pass.send(0, as_rows(pass.input_shape(0)[0], ids, pass.grad()));
  }
};

struct Flat {
  static constexpr const char* name = "flat";
  static constexpr bool takes_sparse_grad = true;

  static void backward(BackwardContext& pass) { pass.send(0, pass.take_grad()); }
};

// It leaves no record in a trace.
template <class Op, size_t Count>
Variable recorded(Op op, Variable result, Inputs<Count> inputs) {
  if (is_recorded(result, inputs)) record(std::move(op), result, inputs);
  if (tracer.watchers != nullptr) {
    for (const Variable* input : inputs) note_read(stored_values(*input));
  }
  return result;
}

template <class Op>
Variable recorded(Op op, Variable result, const Variable& input) {
  const std::array inputs{&input};
  return recorded(std::move(op), std::move(result), std::span(inputs));
}

}  // namespace

bool is_reusable(const Variable& x) {
  const VariableImpl& impl = Access::impl(x);
  if (!impl.value.defined() || impl.value.is_contiguous()) return x.is_exclusive();
  return impl.is_private_constant() && is_reusable(impl.value);
}

bool lies_like(const Tensor& like, const Variable& x) {
  if (recipe_of(x) != nullptr) return true;
  if (x.is_sparse() || !like.defined() || like.is_contiguous())
    return stored_values(x).is_contiguous();
  return lies_in(AxisOrder::of(like), x.value());
}

Variable laid_out_like(const Tensor& like, Variable x) {
  return lies_like(like, x) ? std::move(x) : copy_like(like, x, x.dtype());
}

Variable copy_like(const Tensor& like, const Variable& x, DType dtype) {
  if (x.is_sparse() || !like.defined() || like.is_contiguous()) return copy(x, dtype);
  Tensor values = empty_as(like, dtype);
  values.copy_from(x.value());
  return as_sum("copy", std::move(values), std::array{&x});
}

Squares squares_of(const Variable& x) {
  return is_floating(x.dtype()) ? sum_of_squares(stored_values(x)) : Squares{};
}

Variable as_sum(const char* name, Variable result, std::span<const Variable* const> terms) {
  return recorded(Sum{name}, std::move(result), terms);
}

Variable converted(const Variable& x, DType dtype) {
  Tensor values = x.dtype() != dtype ? stored_values(x).to(dtype) : stored_values(x).clone();
  return x.is_dense() ? Variable(std::move(values))
                      : Variable(StoredRows::with_values(x.selected_rows(), std::move(values)));
}

Variable converted_in_order(const Variable& x, DType dtype) {
  if (x.is_dense()) return copy_in_order(x.value(), dtype);
  return converted(x, dtype);
}

Variable in_dtype(Variable x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return as_sum("cast", converted_in_order(x, dtype), std::array<const Variable*, 1>{&x});
}

Variable copy(const Variable& x, DType dtype) {
  return as_sum(x.dtype() != dtype ? "cast" : "copy", converted(x, dtype), std::array{&x});
}

Variable cast_by(const Variable& x, FunctionRef<Variable()> convert) {
  const std::array inputs{&x};
  Variable result = run_watched("cast", inputs, [&] { return as_sum("cast", convert(), inputs); });
  const Annex* annex = find_annex(Access::vertex(x));
  if (annex != nullptr && annex->is_parameter && is_floating(result.dtype())) {
    result.attributes() = *annex;
    annex_of(Access::impl(result)).properties.inherit_from(annex_of(Access::impl(x)).properties);
  }
  return result;
}

bool is_narrowing_cast(const Node& node) {
  return is_half(node.dtype()) && typeid(node) == typeid(OpNode<Sum, std::dynamic_extent>) &&
         node.edges().size() == 1 && dtype_at(*node.edges()[0].target) == DType::f32;
}

Variable with_flat_inputs(const Variable& x, std::span<const Variable> flat_in) {
  ScratchVector<const Variable*> inputs{&x};
  for (const Variable& input : flat_in) {
    if (input.defined()) inputs.push_back(&input);
  }
  return recorded(Flat{}, x.detach(), Inputs<>(inputs));
}

Variable merged(const Variable& x) {
  if (x.is_dense() || x.selected_rows().is_merged()) return x;
  return as_sum("merge", x.selected_rows().merged(), std::array{&x});
}

Variable densified(const Variable& x) {
  return x.is_dense() ? x : as_sum("to_dense", x.to_dense(), std::array{&x});
}

Variable as_rows(int64_t height, const Tensor& ids, const Variable& values) {
  return recorded(AsRows{ids}, SelectedRows(height, ids, values.value()), values);
}

Variable rows_at(const Variable& x, const Tensor& ids) {
  if (x.is_dense()) return recorded(RowsAt{ids}, take_rows(x.value(), ids), x);
  const SelectedRows& rows = x.selected_rows();
  const bool are_its_own = rows.is_merged() && ids.raw_data() == rows.rows().raw_data() &&
                           ids.numel() == rows.rows().numel();
  return recorded(RowsAt{ids}, are_its_own ? rows.values() : take_rows(rows, ids), x);
}

}  // namespace reel::detail
