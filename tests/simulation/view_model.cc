#include "tests/simulation/view_model.h"

#include <algorithm>

namespace deltaq::simulation {
namespace {

std::vector<Record> FullImages(const Change& change) {
  if (!change.before) {
    return {{change.marked_new ? 'N' : ' ', *change.after}};
  }
  if (!change.after) {
    return {{'R', change.before->Negated()}};
  }
  return {{'X', change.before->Negated()}, {' ', *change.after}};
}

std::vector<Record> AfterImages(const Change& change) {
  return {change.after ? Record{' ', *change.after}
                       : Record{'D', *change.before}};
}

std::vector<Record> AdditiveImages(const Change& change,
                                   const v1::SourceView& view) {
  const auto stays = [&](const v1::Field& field) {
    return field.key_figure() || change.before->Text(field.name()) ==
                                     change.after->Text(field.name());
  };
  if (change.before && change.after &&
      std::ranges::all_of(view.fields(), stays)) {
    Row difference = *change.after;
    difference.figure -= change.before->figure;
    return {{'A', difference}};
  }
  std::vector<Record> records = FullImages(change);
  for (Record& record : records) {
    record.mode = 'A';
  }
  return records;
}

std::string DeliveredLine(const Record& record, const v1::SourceView& view) {
  std::string line(record.mode == ' ' ? 0 : 1, record.mode);
  for (const v1::Field& field : view.fields()) {
    line += ",";
    // A delete image has only its key.
    if (record.mode != 'D' || field.key()) {
      line += record.row.Text(field.name());
    }
  }
  return line;
}

}  // namespace

v1::SubscribedSource Subscribed::ToWire() const {
  v1::SubscribedSource wire;
  wire.set_source(source);
  wire.set_images(form);
  wire.mutable_fields()->Assign(fields.begin(), fields.end());
  wire.mutable_selections()->Assign(filter->ranges.begin(),
                                    filter->ranges.end());
  return wire;
}

bool Subscribed::Wants(const std::string& field) const {
  return fields.empty() || std::ranges::count(fields, field) != 0;
}

bool Subscribed::IsPossible(const v1::DataSource& definition,
                            bool has_state) const {
  const v1::ImageForm own_form = ProcessOf(definition).form;
  if (has_state || own_form == v1::IMAGE_FORM_FULL) {
    return true;
  }
  // After images do not tell when a row leaves a selection on C.
  return (form == v1::IMAGE_FORM_NATIVE || form == own_form) &&
         !(own_form == v1::IMAGE_FORM_AFTER && filter->Uses("C"));
}

v1::SourceView Subscribed::View(const v1::DataSource& definition) const {
  v1::SourceView view;
  view.set_source(source);
  view.set_process(definition.process());
  view.set_images(form == v1::IMAGE_FORM_NATIVE ? ProcessOf(definition).form
                                                : form);
  view.set_whole_key(Wants("K"));
  const auto add = [&](const v1::Field& field) {
    if (!field.hidden()) {
      v1::Field& delivered = *view.add_fields() = field;
      // The server has set the signs already.
      delivered.set_inversion(false);
      view.add_field_ids(1 + std::string_view("KCQE").find(field.name()));
    }
  };
  if (fields.empty()) {
    std::ranges::for_each(definition.fields(), add);
  }
  for (const std::string& name : fields) {
    add(*FindField(definition, name));
  }
  return view;
}

std::vector<std::string> Subscribed::Deliver(const std::vector<Change>& changes,
                                             const v1::SourceView& view) const {
  std::vector<std::string> lines;
  for (Change change : changes) {
    // A row that enters the selection is an insert, and one that leaves it is a
    // deletion.
    if (change.before && !filter->passes(*change.before)) {
      change.before.reset();
      change.marked_new = true;
    }
    if (change.after && !filter->passes(*change.after)) {
      change.after.reset();
    }
    if (!change.before && !change.after) {
      continue;
    }
    for (const Record& record : view.images() == v1::IMAGE_FORM_FULL
                                    ? FullImages(change)
                                : view.images() == v1::IMAGE_FORM_AFTER
                                    ? AfterImages(change)
                                    : AdditiveImages(change, view)) {
      lines.push_back(DeliveredLine(record, view));
    }
  }
  return lines;
}

}  // namespace deltaq::simulation
