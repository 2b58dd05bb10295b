use onceward_engine::{self as engine, RowWrite};

use crate::{
    Host,
    bindings::{
        tables::{self, Cell, Comparison, Condition},
        types::Halt,
    },
};

impl tables::Host for Host {
    fn insert(&mut self, table: String, row: Vec<Cell>) -> Result<(), Halt> {
        Ok(self.scope.write_row(table, RowWrite::Insert { row: cells(row) })?)
    }

    fn upsert(&mut self, table: String, key: Vec<Cell>, rest: Vec<Cell>) -> Result<(), Halt> {
        Ok(self.scope.write_row(table, RowWrite::Upsert { key: cells(key), rest: cells(rest) })?)
    }

    fn update(
        &mut self,
        table: String,
        set: Vec<Cell>,
        add: Vec<Cell>,
        conditions: Vec<Condition>,
        expect: u32,
    ) -> Result<(), Halt> {
        let write = RowWrite::Update { set: cells(set), add: cells(add), conditions: guard(conditions), expect };
        Ok(self.scope.write_row(table, write)?)
    }

    fn delete(&mut self, table: String, conditions: Vec<Condition>, expect: Option<u32>) -> Result<(), Halt> {
        Ok(self.scope.write_row(table, RowWrite::Delete { conditions: guard(conditions), expect })?)
    }
}

fn cells(cells: Vec<Cell>) -> Vec<engine::Cell> {
    cells.into_iter().map(|cell| (cell.column, cell.value.into())).collect()
}

fn guard(conditions: Vec<Condition>) -> Vec<engine::Condition> {
    let condition = |Condition { column, comparison, value }| {
        let comparison = match comparison {
            Comparison::Equal => engine::Comparison::Equal,
            Comparison::NotEqual => engine::Comparison::NotEqual,
            Comparison::Less => engine::Comparison::Less,
            Comparison::AtMost => engine::Comparison::AtMost,
            Comparison::Greater => engine::Comparison::Greater,
            Comparison::AtLeast => engine::Comparison::AtLeast,
        };
        engine::Condition { column, comparison, value: value.into() }
    };
    conditions.into_iter().map(condition).collect()
}
