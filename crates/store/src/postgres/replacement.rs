//! Puts new tables in a store's place in one transaction, and keeps the old ones aside.

use super::{Postgres, TABLES};
use crate::backend::Backend;
use crate::error::Result;
use crate::head::Seals;
use crate::survey::Survey;
use crate::target::Target;
use crate::{Location, copy};

impl Postgres {
    /// Replaces the store with a copy of the sound one at `from`, and says where the old one is. After an error,
    /// close the store, which undoes it all.
    pub async fn replace_with(&mut self, from: &Location) -> Result<String> {
        let mut source = from.open_to_read().await?;
        let replaced = self.replace_tables(source.as_mut()).await;
        if replaced.is_err() {
            // Closing must write nothing more into the transaction.
            self.last_written = None;
        }
        source.close().await.and(replaced)
    }

    async fn replace_tables(&mut self, source: &mut dyn Backend) -> Result<String> {
        let survey = Survey::run(source, |_| {}).await?;
        let sql = "SELECT min(number) FROM generate_series(1, 10000) AS number
            WHERE to_regclass('before_repair_' || number || '_writer') IS NULL";
        let prefix = format!("before_repair_{}_", self.session.one::<(i32,)>(sql, &[]).await?.0);
        let renames =
            TABLES.map(|table| format!("ALTER TABLE IF EXISTS {table} RENAME TO {prefix}{table};")).concat();
        // The new tables belong in the schema of the old, which need not be the first on the search path.
        let same_schema = "SELECT set_config('search_path', relnamespace::regnamespace::text, true)
            FROM pg_class WHERE oid = 'writer'::regclass;";
        self.session.script(&format!("BEGIN; {same_schema} {renames}")).await?;
        self.upgrade(&Seals::of_new_store()).await?;
        copy::fill(&mut Target::begin(self).await?, source, &survey, &mut |_| {}).await?;
        self.session.script("COMMIT").await?;
        Ok(format!("the tables {prefix}*"))
    }
}
