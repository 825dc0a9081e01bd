//! Converts a Parquet schema into one tree per column, over the file's leaf columns.

use std::ops::Range;

use encoding_rs::Encoding;
use parquet::basic::{ConvertedType, LogicalType as Annotation, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type};

use crate::read::logical_type::LogicalType;

/// A leaf's definition level is the number of its optional and repeated ancestors that are present. Its repetition
/// level identifies the list that a value continues.
#[derive(Clone, Copy, Default)]
pub struct Levels {
    pub definition: i16,
    pub repetition: i16,
}

pub struct ColumnNode {
    /// The indices of its descendant leaves. The levels of the first leaf determine the structure for all of them.
    pub leaves: Range<usize>,
    pub kind: NodeKind,
}

pub enum NodeKind {
    Leaf,
    /// The value is null if the definition level is below this one.
    Optional(i16, Box<ColumnNode>),
    List(Levels, Box<ColumnNode>),
    /// The key node and the value node.
    Map(Levels, Box<[ColumnNode; 2]>),
    Struct(Vec<(String, ColumnNode)>),
}

impl ColumnNode {
    /// Returns `true` if the node is a single leaf with one value or null per row.
    pub fn is_flat(&self) -> bool {
        match &self.kind {
            NodeKind::Leaf => true,
            NodeKind::Optional(_, inner) => inner.is_flat(),
            _ => false,
        }
    }
}

pub fn build_column_nodes(schema: &SchemaDescriptor) -> Vec<(String, ColumnNode)> {
    NodeBuilder { next_leaf: 0 }.build_fields(schema.root_schema(), Levels::default())
}

struct NodeBuilder {
    next_leaf: usize,
}

impl NodeBuilder {
    fn build_node(&mut self, build: impl FnOnce(&mut Self) -> NodeKind) -> ColumnNode {
        let first_leaf = self.next_leaf;
        let kind = build(self);
        ColumnNode { leaves: first_leaf..self.next_leaf, kind }
    }

    /// Builds a node for each field of `group`. A group with no leaves has no values, and is omitted.
    fn build_fields(&mut self, group: &Type, levels: Levels) -> Vec<(String, ColumnNode)> {
        let fields = group.get_fields().iter().map(|field| (field.name().to_owned(), self.build_field(field, levels)));
        fields.filter(|(_, node)| !node.leaves.is_empty()).collect()
    }

    fn build_field(&mut self, field_type: &Type, levels: Levels) -> ColumnNode {
        let present_levels = Levels { definition: levels.definition + 1, ..levels };
        match field_type.get_basic_info().repetition() {
            Repetition::REQUIRED => self.build_content(field_type, levels),
            Repetition::OPTIONAL => self.build_node(|builder| {
                NodeKind::Optional(present_levels.definition, builder.build_content(field_type, present_levels).into())
            }),
            Repetition::REPEATED => self.build_node(|builder| {
                NodeKind::List(
                    compute_item_levels(levels),
                    builder.build_content(field_type, compute_item_levels(levels)).into(),
                )
            }),
        }
    }

    fn build_content(&mut self, field: &Type, levels: Levels) -> ColumnNode {
        if field.is_primitive() {
            self.next_leaf += 1;
            return ColumnNode { leaves: self.next_leaf - 1..self.next_leaf, kind: NodeKind::Leaf };
        }
        let is_list = field.get_basic_info().converted_type() == ConvertedType::LIST;
        let is_map =
            matches!(field.get_basic_info().converted_type(), ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE);
        let repeated = match field.get_fields() {
            [child] if (is_list || is_map) && is_repeated(child) => child,
            _ => return self.build_node(|builder| NodeKind::Struct(builder.build_fields(field, levels))),
        };
        // Legacy writers use the repeated group as the item itself, and indicate that with these names.
        let is_item = repeated.name() == "array" || repeated.name() == format!("{}_tuple", field.name());
        let inner = compute_item_levels(levels);
        match if repeated.is_group() { repeated.get_fields() } else { &[] } {
            [key, value] if is_map => self.build_node(|builder| {
                NodeKind::Map(inner, [builder.build_field(key, inner), builder.build_field(value, inner)].into())
            }),
            [child] if !is_item && !is_repeated(child) => {
                self.build_node(|builder| NodeKind::List(inner, builder.build_field(child, inner).into()))
            }
            _ => self.build_field(repeated, levels),
        }
    }
}

/// Returns the levels of an item in a list that has `levels`.
fn compute_item_levels(levels: Levels) -> Levels {
    Levels { definition: levels.definition + 1, repetition: levels.repetition + 1 }
}

fn is_repeated(field: &Type) -> bool {
    field.get_basic_info().repetition() == Repetition::REPEATED
}

pub fn resolve_logical_type(leaf: &ColumnDescriptor, encoding: Option<&'static Encoding>) -> LogicalType {
    use ConvertedType as Old;
    let get_ticks_per_second = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000,
        TimeUnit::MICROS => 1_000_000,
        TimeUnit::NANOS => 1_000_000_000,
    };
    // If both annotations can express the type, `parquet` derives the converted type from the logical type.
    match (leaf.logical_type_ref(), leaf.converted_type()) {
        (Some(Annotation::Time(time)), _) => LogicalType::Time { ticks_per_second: get_ticks_per_second(&time.unit) },
        (Some(Annotation::Timestamp(time)), _) => LogicalType::Timestamp {
            ticks_per_second: get_ticks_per_second(&time.unit),
            is_zoned: time.is_adjusted_to_u_t_c,
        },
        (Some(Annotation::Uuid), _) => LogicalType::Uuid,
        (Some(Annotation::Float16), _) => LogicalType::HalfFloat,
        (_, Old::UTF8 | Old::ENUM) => LogicalType::Text,
        (_, Old::JSON) => LogicalType::Json,
        (_, Old::DECIMAL) => LogicalType::Decimal { scale: leaf.type_scale().clamp(0, i16::MAX.into()) as i16 },
        (_, Old::DATE) => LogicalType::Date,
        (_, Old::TIME_MILLIS) => LogicalType::Time { ticks_per_second: 1_000 },
        (_, Old::TIME_MICROS) => LogicalType::Time { ticks_per_second: 1_000_000 },
        (_, Old::TIMESTAMP_MILLIS) => LogicalType::Timestamp { ticks_per_second: 1_000, is_zoned: true },
        (_, Old::TIMESTAMP_MICROS) => LogicalType::Timestamp { ticks_per_second: 1_000_000, is_zoned: true },
        (_, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64) => LogicalType::Unsigned,
        (_, Old::INTERVAL) => LogicalType::Interval,
        _ if matches!(leaf.physical_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => {
            LogicalType::Binary(encoding)
        }
        _ => LogicalType::Unannotated,
    }
}
