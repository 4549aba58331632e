#include <reel/io/internal/shared_checkpoint.h>

#include <set>

#include <reel/base/internal/fail.h>
#include <reel/tensor/internal/digest.h>
#include <reel/tensor/random.h>

namespace reel::detail {
namespace {

constexpr const char* kSave = "Checkpoint::save";
constexpr const char* kLoad = "Checkpoint::load";

void call_for(Crew& crew, const char* op, const std::string& name, const Piece& piece) {
  const Tensor place =
      Tensor::from<int64_t>({piece.begin, piece.end, piece.height}, {3}, Device::cpu());
  crew.broadcast(op, {as_bytes(name), place}, 0);
}

void call_it_done(Crew& crew, const char* op) { crew.broadcast(op, {}, 0); }

void follow(Crew& crew, const char* op, const Spreads& spreads,
            FunctionRef<void(const Spread&, const Piece&)> take_part) {
  for (Parcel call; !(call = crew.broadcast(op, {}, 0)).empty();) {
    const auto found = spreads.find(as_text(call[0]));
    if (found == spreads.end()) {
      fail("{}: rank 0 has '{}' and rank {} does not; all must add the same", op, as_text(call[0]),
           crew.rank());
    }
    const auto* place = call[1].data<int64_t>();
    take_part(found->second, {place[0], place[1], place[2]});
  }
}

// The file holds rank 0's, so a resumed run would differ from this one on any rank that has others.
void require_same_on_all(Crew& crew, const NamedTensors& tensors, const Spreads& spreads) {
  std::set<const void*> kept_for_each{tensors.at(kRandomName).raw_data()};
  for (const auto& [name, spread] : spreads) {
    if (spread.own_rows && tensors.contains(name))
      kept_for_each.insert(spread.own_rows().raw_data());
  }
  std::vector<Tensor> values;
  for (const auto& [name, tensor] : tensors) {
    const bool may_differ = is_stand_in(tensor) || kept_for_each.contains(tensor.raw_data());
    values.push_back(may_differ ? as_bytes("") : tensor);
  }
  const std::vector<uint32_t> digests = digests_of(values);
  Parcel own;
  std::map<std::string, std::string> facts;
  for (const auto& [name, tensor] : tensors) {
    const std::string fact =
        fmt::format("{} {} {}", tensor.dtype(), tensor.shape(), digests[facts.size()]);
    own.insert(own.end(), {as_bytes(name), as_bytes(fact)});
    facts[name] = fact;
  }
  const Parcel first = crew.broadcast(kSave, own, 0);
  Parcel finding;
  for (size_t i = 0; i < first.size() && finding.empty(); i += 2) {
    const auto fact = facts.extract(as_text(first[i]));
    if (!fact || fact.mapped() != as_text(first[i + 1])) finding = {first[i]};
  }
  if (finding.empty() && !facts.empty()) finding = {as_bytes(facts.begin()->first)};
  const std::vector<Parcel> findings = crew.all_gather(kSave, finding);
  for (int rank = 0; rank < crew.size(); ++rank) {
    if (findings[rank].empty()) continue;
    fail(
        "{}: '{}' differs between ranks 0 and {}, and the file can hold just one, so nothing was "
        "saved. Weights need a live DataParallel, ShardedOptimizer or DGCMomentum; compute a "
        "number "
        "from an all_reduce; and keep what is each rank's own in a checkpoint of that rank's",
        kSave, as_text(findings[rank].front()), rank);
  }
}

}  // namespace

void save_together(Crew& crew, const std::string& path, NamedTensors tensors,
                   const Spreads& spreads) {
  if (crew.size() > 1) require_same_on_all(crew, tensors, spreads);
  const std::vector<Parcel> streams = crew.all_gather(kSave, {tensors.at(kRandomName)});
  if (crew.rank() != 0) {
    return follow(crew, kSave, spreads,
                  [](const Spread& spread, const Piece& piece) { spread.read(piece); });
  }
  if (crew.size() > 1) {
    const Tensor all = Tensor::empty({crew.size(), 3}, DType::i64, Device::cpu());
    for (int rank = 0; rank < crew.size(); ++rank)
      rows_of(all, rank, rank + 1).copy_from(streams[rank].front());
    tensors[kRandomOfRanksName] = all;
  }
  write_checkpoint(path, tensors, [&](const std::string& name, const Piece& piece) {
    call_for(crew, kSave, name, piece);
    return spreads.at(name).read(piece);
  });
  call_it_done(crew, kSave);
}

SharedReader::SharedReader(Crew& crew, const std::string& path, const Spreads& spreads)
    : crew_(crew) {
  if (crew.rank() == 0) {
    InputFile file(kLoad, path);
    again_ = std::make_unique<InputFile>(kLoad, path);  // Now, as a save may replace it.
    tensors_ =
        read_checkpoint(file, [&](const std::string& name) { return spreads.contains(name); });
  }
  share_tensors();
  const auto streams = tensors_.extract(kRandomOfRanksName);
  if (crew.rank() == 0) return;
  const bool has_own =
      streams && streams.mapped().rank() == 2 && streams.mapped().shape()[0] > crew.rank();
  const Generator::Words kept = random_state().words();
  tensors_[kRandomName] =
      has_own ? rows_of(streams.mapped(), crew.rank(), crew.rank() + 1).reshape({-1})
              : Tensor::from(std::vector<int64_t>(kept.begin(), kept.end()), {3}, Device::cpu());
}

// A name, and then its tensor or the earlier name that has it.
void SharedReader::share_tensors() {
  Parcel parcel;
  std::map<const void*, std::string> first_names;
  for (const auto& [name, tensor] : tensors_) {
    const auto [first, is_new] = first_names.emplace(tensor.raw_data(), name);
    const bool is_alias = !is_new && tensor.numel() > 0;
    parcel.insert(parcel.end(), {as_bytes(name), is_alias ? Tensor() : tensor,
                                 is_alias ? as_bytes(first->second) : Tensor()});
  }
  parcel = crew_.broadcast(kLoad, parcel, 0);
  if (crew_.rank() == 0) return;
  for (size_t i = 0; i < parcel.size(); i += 3) {
    tensors_[as_text(parcel[i])] =
        parcel[i + 1].defined() ? parcel[i + 1] : tensors_.at(as_text(parcel[i + 2]));
  }
}

void SharedReader::write(const Spreads& spreads) {
  if (crew_.rank() != 0) {
    return follow(crew_, kLoad, spreads,
                  [](const Spread& spread, const Piece& piece) { spread.write(piece, {}); });
  }
  const auto give = [&](const std::string& name, const Piece& piece, const Tensor& rows) {
    call_for(crew_, kLoad, name, piece);
    spreads.at(name).write(piece, rows);
  };
  std::multimap<const void*, std::string> in_the_file;
  for (const auto& [name, spread] : spreads) {
    const Tensor& saved = tensors_.at(name);
    if (is_stand_in(saved)) {
      in_the_file.emplace(saved.raw_data(), name);
      continue;
    }
    for (const Piece& piece : pieces_of(saved))
      give(name, piece, rows_of(saved, piece.begin, piece.end));
  }
  if (!in_the_file.empty()) {
    read_tensors(
        *again_, read_header(*again_), [](const std::string& /*name*/) { return true; },
        [&](const std::string& stored, const Piece& piece, const Tensor& rows) {
          if (stored == kRandomOfRanksName) return;
          auto [next, end] = in_the_file.equal_range(tensors_.at(stored).raw_data());
          for (; next != end; ++next) give(next->second, piece, rows);
        });
  }
  call_it_done(crew_, kLoad);
}

}  // namespace reel::detail
